// Ends that come, go and are killed, and ports that cannot be had.

#include <gmock/gmock.h>
#include <poll.h>
#include <rte_alarm.h>
#include <sched.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <filesystem>
#include <optional>
#include <thread>

#include "base/error.h"
#include "link/dpdk/flood.h"
#include "link/dpdk/memif_fixture.h"
#include "os/descriptor.h"

namespace mrc::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

class FloodingPeer {
 public:
  explicit FloodingPeer(std::string config_file) {
    std::string program = MRC_FLOODING_PEER;
    char* argv[] = {program.data(), config_file.data(), nullptr};
    EXPECT_EQ(posix_spawn(&pid_, argv[0], nullptr, nullptr, argv, environ), 0);
  }
  ~FloodingPeer() {
    if (pid_ <= 0) return;
    kill(pid_, SIGKILL);
    int status = 0;
    waitpid(pid_, &status, 0);
    EXPECT_TRUE(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
  }

 private:
  pid_t pid_ = 0;
};

// Puts every thread of this process on one CPU for a scope. DPDK's interrupt
// thread then runs only while a busy engine is stopped at an arbitrary point.
class OneCpu {
 public:
  OneCpu() {
    sched_getaffinity(0, sizeof before_, &before_);
    cpu_set_t one{};
    CPU_SET(sched_getcpu(), &one);
    Apply(one);
  }
  ~OneCpu() { Apply(before_); }

 private:
  static void Apply(const cpu_set_t& cpus) {
    for (const auto& task :
         std::filesystem::directory_iterator("/proc/self/task")) {
      sched_setaffinity(std::stoi(task.path().filename()), sizeof cpus, &cpus);
    }
  }

  cpu_set_t before_{};
};

class DpdkLifetime : public MemifFixture {
 protected:
  void ExpectWorkingPair() {
    ASSERT_TRUE(ReachesCarrier(server_, kPlanes));
    ASSERT_TRUE(ReachesCarrier(client_, kPlanes));
    Send(client_, {.plane = 7, .psn = 5});
    EXPECT_THAT(DrainPsns(server_), ElementsAre(5));
  }

  void OutliveKilledPeers(const char* role, const char* peer_role) {
    const Host host = Open(role);
    std::atomic<size_t> received = 0;
    std::jthread engine([&](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
        received += Flood(*host);
        // Once the peer has stopped, this is what keeps touching its rings.
        for (int i = 0; i < 1000 && host->link(0).PrepareWait(); ++i) {
        }
      }
    });
    for (int round = 0; round < 8; ++round) {
      std::optional<FloodingPeer> peer(std::in_place, ConfigFile(peer_role));
      const OneCpu one_cpu;
      const size_t goal = received + 20000;
      ASSERT_TRUE(Eventually([&] { return received > goal; }));
      peer.reset();
    }
    engine = {};
    EXPECT_TRUE(ReachesCarrier(host, 0));
    EXPECT_EQ(BuffersInUse(), 0);
  }

  std::string Refusal(const DeviceConfig& config) {
    return std::string(TryOpen(config).status().message());
  }
};

TEST_F(DpdkLifetime, TheClientMayStartFirst) {
  client_ = Open("client");
  EXPECT_TRUE(client_->link(0).Poll(now_).carrier.empty());
  const FloodingPeer server(ConfigFile("server"));
  EXPECT_TRUE(ReachesCarrier(client_, kPlanes));
  EXPECT_TRUE(Eventually([&] { return Flood(*client_) > 0; }));
}

TEST_F(DpdkLifetime, EitherEndCanBeClosedAndOpenedAgain) {
  Connect();
  for (int round = 0; round < 3; ++round) {
    client_.reset();
    ASSERT_TRUE(ReachesCarrier(server_, 0));
    client_ = Open("client");
    ExpectWorkingPair();

    server_.reset();
    ASSERT_TRUE(ReachesCarrier(client_, 0));
    server_ = Open("server");
    ExpectWorkingPair();
  }
}

TEST_F(DpdkLifetime, AServerThatIsOpenedAgainListensAgain) {
  const FloodingPeer peer(ConfigFile("client"));
  for (int round = 0; round < 3; ++round) {
    ASSERT_TRUE(ReachesCarrier(Open("server"), kPlanes));
  }
}

TEST_F(DpdkLifetime, AServerOutlivesClientsThatAreKilledInMidBurst) {
  OutliveKilledPeers("server", "client");
}

TEST_F(DpdkLifetime, AServerOutlivesCallersThatHangUpAtOnce) {
  server_ = Open("server");
  const std::string& port = config_.dpdk.ports[0];
  const std::string rest = port.substr(port.find("socket=") + 7);
  sockaddr_un address{};
  address.sun_family = AF_UNIX;
  const size_t size = rest.copy(address.sun_path + 1, rest.find(','));
  for (int i = 0; i < 20; ++i) {
    const Descriptor caller(socket(AF_UNIX, SOCK_SEQPACKET, 0));
    // To the server that is a hang-up, however soon it answers.
    shutdown(caller.get(), SHUT_RD);
    ASSERT_EQ(connect(caller.get(), reinterpret_cast<sockaddr*>(&address),
                      offsetof(sockaddr_un, sun_path) + 1 + size),
              0);
    pollfd end = {caller.get(), 0, 0};
    ASSERT_EQ(poll(&end, 1, 20'000), 1);
    // This waits for the interrupt thread to finish.
    Drain(server_);
  }
  client_ = Open("client");
  ExpectWorkingPair();
}

TEST_F(DpdkLifetime, AServerThatWouldNeverListenIsRefused) {
  client_ = Open("client");
  EXPECT_THAT(Refusal(Config("server")), HasSubstr("open the server first"));
}

TEST_F(DpdkLifetime, AClientOutlivesServersThatAreKilledInMidBurst) {
  OutliveKilledPeers("client", "server");
}

TEST_F(DpdkLifetime, TheInterruptThreadStillServesTheProgram) {
  Connect();
  static std::atomic<bool> rang;
  rang = false;
  ASSERT_EQ(rte_eal_alarm_set(
                1000, [](void*) { rang = true; }, nullptr),
            0);
  EXPECT_TRUE(Eventually([&] {
    Flood(*server_);
    return rang.load();
  }));
}

TEST_F(DpdkLifetime, EndsWithDifferentEngineCountsDoNotConnect) {
  for (const int server_engines : {1, 2}) {
    const Host server = Open("server", server_engines);
    const Host client = Open("client", 3 - server_engines);
    std::this_thread::sleep_for(50ms);
    EXPECT_TRUE(server->link(0).Poll(now_).carrier.empty());
    EXPECT_TRUE(client->link(0).Poll(now_).carrier.empty());
  }
}

TEST_F(DpdkLifetime, APortInUseIsRefusedAndKeepsWorking) {
  Connect();
  EXPECT_EQ(ErrnoOf(TryOpen(Config("server")).status()), EBUSY);
  ExpectWorkingPair();
}

TEST_F(DpdkLifetime, ABadPortIsNamedAndTheOthersAreGivenBack) {
  for (const std::string port :
       {"net_nonesuch0", "net_memif9,role=neither", "not a port"}) {
    DeviceConfig config = Config("server");
    config.dpdk.ports.back() = port;
    EXPECT_THAT(Refusal(config),
                AllOf(HasSubstr(port.substr(0, port.find(','))),
                      HasSubstr("check its")));
  }
  Connect();
  ExpectWorkingPair();
}

}  // namespace
}  // namespace mrc::test
