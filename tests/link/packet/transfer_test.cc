// Verified mrc_perf transfers between two hosts on the packet link.

#include <fstream>
#include <optional>

#include "link/network_namespace.h"
#include "system/perf_fixture.h"

namespace mrc::test {
namespace {

using testing::Each;
using testing::Gt;

class PacketTransfer : public PerfTest {
 protected:
  void SetUp() override { MRC_SKIP_WITHOUT_NAMESPACES(); }

  // The hosts are 10.0.0.1 and 10.0.0.2 on p0, which also carries mrc_perf's
  // own connection.
  void Build(int planes, int mtu) {
    a_.emplace().Join(b_.emplace(), planes, mtu);
    a_->Ip("address add 10.0.0.1/24 dev p0");
    b_->Ip("address add 10.0.0.2/24 dev p0");
    // So that each answers ARP on its other ports too.
    for (const auto* host : {&a_, &b_}) {
      (*host)->Run("echo 0 | tee /proc/sys/net/ipv4/conf/*/rp_filter");
    }
  }
  // Returns the variable that selects it.
  std::string Configure(const std::string& name, const std::string& device) {
    std::ofstream(folder() + "/" + name) << "[[device]]\n" << device;
    return "MRC_CONFIG=" + name;
  }
  Process StartOn(const NetworkNamespace& host, const std::string& flags,
                  const std::string& config) {
    const NetworkNamespace::Visit visit(host);
    return Start(flags, config);
  }
  Process StartServer(const std::string& config) {
    return StartOn(*b_, "-p 0 --json", config);
  }
  Process StartClient(const Process& server, const std::string& flags,
                      const std::string& config) {
    const std::string address = AddressOf(server);
    return StartOn(*a_,
                   "--verify --json " + flags + " 10.0.0.2" +
                       address.substr(address.find(" -p")),
                   config);
  }
  Report Run(const std::string& flags, const std::string& client_config,
             const std::string& server_config) {
    Process server = StartServer(server_config);
    Report report = Verified(StartClient(server, flags, client_config).Wait());
    Verified(server.Wait());
    return report;
  }
  std::string OnTwoPlanes(const std::string& keys) {
    return Configure("packet.toml", "link = 'packet'\n" + keys +
                                        "\npacket.interfaces = ['p0', 'p1']");
  }

  std::optional<NetworkNamespace> a_;
  std::optional<NetworkNamespace> b_;
};

TEST_F(PacketTransfer, BackToBackNeedsOnlyAnInterface) {
  Build(1, 1500);
  a_->Ip("address add fd00::1/64 dev p0");
  b_->Ip("address add fd00::2/64 dev p0");
  for (const std::string keys : {"", "ip_version = 6\n"}) {
    const std::string config = Configure(
        "one.toml", keys + "link = 'packet'\npacket.interfaces = ['p0']");
    EXPECT_EQ(Run("-n 50", config, config).Number("/test_info/Mtu"), 1024);
  }
  for (const auto* host : {&a_, &b_}) {
    EXPECT_EQ((*host)->Statistic("Icmp6OutDestUnreachs"), 0U);
  }
}

TEST_F(PacketTransfer, ProcessesWithSeveralEnginesShareADevice) {
  Build(2, 9000);
  const std::string config = OnTwoPlanes("engines = 2\nentropy = 'udp'");
  Process first_server = StartServer(config);
  Process second_server = StartServer(config);
  Process first = StartClient(first_server, "-q 2 -D 1", config);
  Process second = StartClient(second_server, "-q 2 -D 1", config);
  for (Process* process : {&first, &second, &first_server, &second_server}) {
    EXPECT_EQ(Verified(process->Wait()).Number("/mrc/dropped_unknown_qp"), 0);
  }
}

TEST_F(PacketTransfer, ProcessesOfOneHostReachEachOther) {
  Build(2, 9000);
  Verified(
      StartOn(*a_, "--self --verify --json -n 50", OnTwoPlanes("")).Wait());
}

TEST_F(PacketTransfer, APortThatGoesDownIsAnnouncedAndLaterUsedAgain) {
  Build(2, 9000);
  const std::string config = OnTwoPlanes("");
  const auto await_data_on = [&](const std::string& port) {
    const auto received = [&] {
      return std::stoull(
          b_->Run("awk '/" + port + ":/ { print $2 }' /proc/net/dev"));
    };
    const uint64_t enough = received() + (1 << 20);
    ASSERT_TRUE(Eventually([&] { return received() > enough; }));
  };
  Process server = StartServer(config);
  Process client = StartClient(server, "-D 3", config);
  await_data_on("p1");
  a_->Ip("link set p1 down");
  await_data_on("p0");
  a_->Ip("link set p1 up");
  await_data_on("p1");
  Verified(client.Wait());
  EXPECT_GT(Verified(server.Wait()).Number("/mrc/endpoint_requests"), 0);
}

TEST_F(PacketTransfer, TalksToDpdkInBothDirections) {
  if (!MRC_HAS_DPDK) GTEST_SKIP() << "the dpdk link was not built";
  Build(2, 1500);
  const auto dpdk_at = [&](const std::string& address) {
    return Configure("dpdk.toml", "link = 'dpdk'\naddress = '" + address + R"('
        dpdk.eal_args = ['--no-huge']
        dpdk.ports = ['net_af_packet0,iface=p0', 'net_af_packet1,iface=p1'])");
  };
  const std::string packet = OnTwoPlanes("");
  for (const Report& report : {Run("-n 50", packet, dpdk_at("10.0.0.2")),
                               Run("-n 50", dpdk_at("10.0.0.1"), packet)}) {
    EXPECT_THAT(report.Each("/mrc/planes", "tx_bytes"), Each(Gt(0)));
    EXPECT_EQ(report.Number("/mrc/dropped_bad_icrc"), 0);
  }
}

TEST_F(PacketTransfer, DpdkKeepsToTheMtuOfAKernelInterface) {
  if (!MRC_HAS_DPDK) GTEST_SKIP() << "the dpdk link was not built";
  Build(1, 900);
  const auto at = [&](const std::string& host) {
    return Configure(host + ".toml",
                     "link = 'dpdk'\naddress = 'fd00::" + host + R"('
        dpdk.eal_args = ['--no-huge']
        dpdk.ports = ['net_af_packet0,iface=p0'])");
  };
  EXPECT_EQ(Run("-n 50", at("1"), at("2")).Number("/test_info/Mtu"), 512);
  a_->Run("ip link show p0 | grep -q 'mtu 900'");
}

}  // namespace
}  // namespace mrc::test
