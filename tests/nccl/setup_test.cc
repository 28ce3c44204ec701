// Loading the plugin, its settings and properties, and connecting.

#include <arpa/inet.h>
#include <infiniband/verbs.h>
#include <sched.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cstring>
#include <sstream>

#include "nccl/plugin_fixture.h"
#include "os/descriptor.h"

namespace mrc::test {
namespace {

std::atomic<int> pretended_cpus = 0;  // 0 for the real ones.

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" int sched_getaffinity(pid_t pid, size_t size,
                                 cpu_set_t* cpus) noexcept {
  std::memset(cpus, 0, size);
  for (int cpu = 0; cpu < pretended_cpus; ++cpu) CPU_SET_S(cpu, size, cpus);
  if (pretended_cpus != 0) return 0;
  return syscall(SYS_sched_getaffinity, pid, size, cpus) < 0 ? -1 : 0;
}

class PluginEngines : public Plugin {
 protected:
  ~PluginEngines() override { pretended_cpus = 0; }

  void Expect(int engines, int cpus) {
    pretended_cpus = cpus;
    ASSERT_EQ(Init(), kNcclSuccess);
    const std::string count = std::to_string(engines);
    EXPECT_THAT(Net::Log(), HasSubstr("engines: " + count +
                                      "; QPs for each connection: " + count));
    net_.reset();
  }
};

TEST_F(PluginEngines, FollowTheCpusUnlessTheUserHasChosen) {
  Expect(1, 15);
  Expect(2, 16);
  Expect(4, 224);
  EXPECT_EQ(std::getenv("MRC_ENGINES"), nullptr);
  Configure("[[device]]\nname = 'mrc0'\nengines = 3\n");
  Expect(3, 224);
  setenv("MRC_ENGINES", "5", 1);
  Expect(5, 224);
  unsetenv("MRC_CONFIG");
  setenv("MRC_ENGINES", "6", 1);
  Expect(6, 224);
}

TEST_F(Plugin, WritesEveryPropertyOfEachVersion) {
  ASSERT_EQ(Init(), kNcclSuccess);
  ASSERT_EQ(net_->CountDevices(), 1);
  auto newest = net_->Properties();
  EXPECT_NE(newest["guid"], 0);
  EXPECT_THAT(newest["speed"],
              testing::AllOf(testing::Ge(10'000), testing::Le(800'000)));
  const std::map<std::string, int64_t> expected = {{"name=MRC/mrc0", 1},
                                                   {"guid", newest["guid"]},
                                                   {"ptrSupport", 1},
                                                   {"speed", newest["speed"]},
                                                   {"port", 1},
                                                   {"maxComms", 32768},
                                                   {"maxRecvs", 8},
                                                   {"ndevs", 1},
                                                   {"maxP2pBytes", 1 << 30},
                                                   {"maxCollBytes", 1 << 30},
                                                   {"railId", 0xFFFF},
                                                   {"planeId", 0xFFFF},
                                                   {"maxMultiRequestSize", 1}};
  for (const int version : {8, 11, 12}) {
    const auto properties = Net(version).Properties();
    EXPECT_GE(properties.size(), 12);
    for (const auto& [name, value] : properties) {
      EXPECT_EQ(value, expected.contains(name) ? expected.at(name) : 0)
          << name << " in version " << version;
    }
  }
  EXPECT_TRUE(net_->Properties(1).empty());
}

TEST_F(Plugin, UsesTheLocalLinkOnlyIfItIsNamed) {
  unsetenv("MRC_DEVICE");
  EXPECT_EQ(Init(), kNcclSystemError);
  EXPECT_THAT(Net::Log(), HasSubstr("MRC_DEVICE=eth0"));
  EXPECT_EQ(std::getenv("NCCL_PROTO"), nullptr);

  Configure(
      "[[device]]\nname = 'near'\n"
      "[[device]]\nname = 'far'\nlink = 'udp'\nudp.interfaces = ['lo']\n");
  ASSERT_EQ(Init(), kNcclSuccess);
  EXPECT_EQ(net_->CountDevices(), 1);
  EXPECT_TRUE(net_->Properties().contains("name=MRC/far"));
}

TEST_F(Plugin, WarnsOfADeviceThatDoesNotOpen) {
  unsetenv("MRC_DEVICE");
  Configure(
      "[[device]]\nname = 'bad'\nlink = 'udp'\nudp.interfaces = ['absent']\n"
      "[[device]]\nlink = 'udp'\nudp.interfaces = ['lo']\n");
  ASSERT_EQ(Init(), kNcclSuccess);
  EXPECT_EQ(net_->CountDevices(), 1);
  EXPECT_THAT(Net::Log(), HasSubstr("WARN NET/MRC : cannot use bad: "));
}

TEST_F(Plugin, SendsDataInTheCommunicatorsTrafficClass) {
  EXPECT_EQ(Net(11).Init(256), kNcclInvalidUsage);
  const std::string capture = folder_ + "/frames.pcap";
  setenv("MRC_PCAP", capture.c_str(), 1);
  ASSERT_EQ(net_.emplace(11).Init(26 << 2), kNcclSuccess);
  Connect();
  Receive({Target(0, 100)});
  Await(Send(Source(0, 100)));
  Close();
  net_.reset();
  std::stringstream frames;
  frames << std::ifstream(capture).rdbuf();
  // The EtherType, then IPv6's version and the top four bits of that class.
  EXPECT_THAT(frames.str(), HasSubstr("\x86\xDD\x66"));
}

TEST_F(Plugin, FindsItsDeviceInAProgramThatLinksLibibverbs) {
  EXPECT_STREQ(ibv_wc_status_str(IBV_WC_SUCCESS), "success");
  EXPECT_EQ(Init(), kNcclSuccess);
}

TEST_F(Plugin, NamesABadVariable) {
  setenv("NCCL_MRC_QPS", "17", 1);
  EXPECT_EQ(Init(), kNcclInvalidUsage);
  EXPECT_THAT(Net::Log(), HasSubstr("NCCL_MRC_QPS=17: expected"));
  unsetenv("NCCL_MRC_QPS");

  setenv("MRC_DEVICE", "lo", 1);
  setenv("NCCL_SOCKET_IFNAME", "=l", 1);
  ASSERT_EQ(Init(), kNcclSuccess);
  EXPECT_EQ(net_->Listen(handle_, &listener_), kNcclInvalidUsage);
  EXPECT_THAT(Net::Log(), HasSubstr("NCCL_SOCKET_IFNAME==l"));
}

TEST_F(Plugin, LeavesTheProtocolToNccl) {
  ASSERT_EQ(Init(), kNcclSuccess);
  EXPECT_EQ(std::getenv("NCCL_PROTO"), nullptr);
  setenv("NCCL_PROTO", "LL", 1);
  ASSERT_EQ(Init(), kNcclSuccess);
  EXPECT_STREQ(std::getenv("NCCL_PROTO"), "LL");
  EXPECT_THAT(Net::Log(), Not(HasSubstr("WARN")));
}

TEST_F(Plugin, OffersCudaPointersOnlyWhileNoFlagsCanBePolledInThem) {
  setenv("NCCL_MRC_CUDA", "1", 1);
  ASSERT_EQ(Init(), kNcclSuccess);
  EXPECT_EQ(net_->Properties()["ptrSupport"], 1);
  EXPECT_THAT(Net::Log(), HasSubstr("set NCCL_PROTO=Simple"));
  for (const char* open :
       {"", "LL", "ll128", "Simple,LL128", "^LL", "^LL128", "^Simple",
        "allreduce:Simple", "Simple;broadcast:LL", "Simple;broadcast:^LL"}) {
    setenv("NCCL_PROTO", open, 1);
    EXPECT_EQ(net_->Properties()["ptrSupport"], 1) << open;
  }
  for (const char* closed :
       {"Simple", "SIMPLE", "^LL,LL128", "^ll128,ll;allreduce:Simple"}) {
    setenv("NCCL_PROTO", closed, 1);
    EXPECT_EQ(net_->Properties()["ptrSupport"], 7) << closed;
  }
  setenv("NCCL_NET_SHARED_BUFFERS", "0", 1);
  ASSERT_EQ(Init(), kNcclSuccess);
  EXPECT_EQ(net_->Properties()["ptrSupport"], 1);
  EXPECT_THAT(Net::Log(), HasSubstr("unset NCCL_NET_SHARED_BUFFERS"));
}

TEST_F(Plugin, LeavesNoThreadOrDescriptorAfterTheLastCommunicator) {
  const size_t threads = CountEntries("/proc/self/task");
  const size_t descriptors = CountEntries("/proc/self/fd");
  Connect();
  EXPECT_EQ(Net(11).Init(), kNcclSuccess);
  EXPECT_EQ(net_->CountDevices(), 1);
  Close();
  net_.reset();
  EXPECT_TRUE(Soon([&] { return CountEntries("/proc/self/task") <= threads; }));
  EXPECT_EQ(CountEntries("/proc/self/fd"), descriptors);
}

TEST_F(Plugin, KeepsListeningAfterStrangersCall) {
  Listen();
  sockaddr_in address;
  std::memcpy(&address, &handle_[16], sizeof address);
  ASSERT_EQ(ntohl(address.sin_addr.s_addr), INADDR_LOOPBACK);
  std::vector<Descriptor> strangers;
  for (const size_t size : {0, 0, 5, 4000}) {
    const int fd =
        strangers.emplace_back(socket(AF_INET, SOCK_STREAM, 0)).get();
    ASSERT_EQ(
        connect(fd, reinterpret_cast<sockaddr*>(&address), sizeof address), 0);
    ASSERT_EQ(write(fd, memory_.data(), size), size);
  }
  strangers.erase(strangers.begin());
  Connect();
}

TEST_F(Plugin, FailsToConnectToAClosedOrForeignListener) {
  Listen();
  Close();
  int result = 0;
  EXPECT_TRUE(Soon([&] { return result = net_->Connect(handle_, &sender_); }));
  EXPECT_EQ(result, kNcclRemoteError);
  EXPECT_THAT(Net::Log(), HasSubstr("cannot reach the receiver at 127.0.0.1"));
  handle_.fill(0x55);
  EXPECT_EQ(net_->Connect(handle_, &sender_), kNcclInvalidUsage);
}

}  // namespace
}  // namespace mrc::test
