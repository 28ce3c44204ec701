// mrc_perf --threads, and so several engines, on every link.

#include <csignal>
#include <fstream>
#include <optional>

#include "absl/strings/str_cat.h"
#include "link/network_namespace.h"
#include "system/perf_fixture.h"

namespace mrc::test {
namespace {

using testing::HasSubstr;

constexpr char kEveryDamage[] =
    " --fault all:loss=1%,all:corrupt=1%,all:dup=1%,plane1:blackhole";

class Threads : public PerfTest {
 protected:
  // With each end's variables, and on its host if there are hosts.
  Report Run(const std::string& flags, const std::string& at_client,
             const std::string& at_server) {
    Process server = StartOn(server_host_, "-p 0 --json", at_server);
    const std::string address = absl::StrCat(
        server_host_ ? " 10.0.0.2" : " 127.0.0.1", " -p ", PortOf(server));
    Report report = Verified(
        StartOn(client_host_, "--verify --json " + flags + address, at_client)
            .Wait());
    server_report_ = Verified(server.Wait());
    return report;
  }

  // Three threads at each end send both ways, under every kind of damage.
  void ExpectExactData(const std::string& at_client, int client_engines,
                       const std::string& at_server, int server_engines) {
    SCOPED_TRACE(at_client + " to " + at_server);
    const Report report =
        Run(absl::StrCat("--threads 3 -q 2 -b -s 100001 -n 20", kEveryDamage),
            at_client, at_server);
    EXPECT_EQ(report.Number("/results/n_iterations"), 2 * 3 * 2 * 20);
    EXPECT_GT(report.Number("/mrc/retransmits"), 0);
    EXPECT_EQ(report.Number("/test_info/engines"), client_engines);
    EXPECT_EQ(server_report_->Number("/test_info/engines"), server_engines);
  }

  void ExpectExactDataWithAnyEngines(const std::string& device) {
    ExpectExactData(device, 3, device, 3);
    ExpectExactData(device + " MRC_ENGINES=1", 1, device + " MRC_ENGINES=4", 4);
    ExpectExactData(device, 3, device + " MRC_ENGINES=2", 2);
  }

  void JoinTwoHosts() {
    client_host_.emplace().Join(server_host_.emplace(), 2, 1500);
    client_host_->Ip("address add 10.0.0.1/24 dev p0");
    server_host_->Ip("address add 10.0.0.2/24 dev p0");
    // So that each answers ARP on its other port too.
    for (const auto* host : {&client_host_, &server_host_}) {
      (*host)->Run("echo 0 | tee /proc/sys/net/ipv4/conf/*/rp_filter");
    }
  }
  // Returns the variable that selects it.
  std::string Configure(const std::string& name, const std::string& device) {
    std::ofstream(folder() + "/" + name) << "[[device]]\n" << device;
    return "MRC_CONFIG=" + name;
  }
  std::string OnPacket() {
    return Configure("packet.toml",
                     "link = 'packet'\npacket.interfaces = ['p0', 'p1']");
  }

  std::optional<Report> server_report_;

 private:
  Process StartOn(const std::optional<NetworkNamespace>& host,
                  const std::string& flags, const std::string& variables) {
    std::optional<NetworkNamespace::Visit> visit;
    if (host) visit.emplace(*host);
    return Start(flags, variables);
  }

  std::optional<NetworkNamespace> client_host_;
  std::optional<NetworkNamespace> server_host_;
};

TEST_F(Threads, NeedNoConfigurationAndTheClientChooses) {
  const Report report = Run("--threads 16 -n 10", "", "");
  for (const Report& end : {report, *server_report_}) {
    EXPECT_EQ(end.Number("/test_info/threads"), 16);
    EXPECT_EQ(end.Number("/test_info/engines"), 16);
    EXPECT_EQ(end.Number("/results/n_iterations"), 160);
  }
}

TEST_F(Threads, MoveExactDataOnLocal) { ExpectExactDataWithAnyEngines(""); }

TEST_F(Threads, MoveExactDataOnUdp) {
  ExpectExactDataWithAnyEngines("MRC_DEVICE=lo,lo");
}

TEST_F(Threads, MoveExactDataOnPacket) {
  MRC_SKIP_WITHOUT_NAMESPACES();
  JoinTwoHosts();
  ExpectExactDataWithAnyEngines(OnPacket());
}

TEST_F(Threads, MoveExactDataOnMemifWithoutHandingItOver) {
  if (!MRC_HAS_DPDK) GTEST_SKIP() << "the dpdk link was not built";
  const std::string config = "MRC_CONFIG=" MRC_EXAMPLES "/memif-";
  ExpectExactData(config + "client.toml", 3, config + "server.toml", 3);
  // Of 3,000 data packets none, but endpoint operations go to engine 0.
  EXPECT_LT(server_report_->Number("/mrc/link_rx_handoffs"), 500);
}

// This driver picks a frame's queue by a hash, as a NIC does.
TEST_F(Threads, MoveExactDataOnDpdkQueuesThatAHashChooses) {
  if (!MRC_HAS_DPDK) GTEST_SKIP() << "the dpdk link was not built";
  MRC_SKIP_WITHOUT_NAMESPACES();
  JoinTwoHosts();
  const std::string dpdk = Configure("dpdk.toml", R"(
      link = 'dpdk'
      address = '10.0.0.2'
      dpdk.eal_args = ['--no-huge']
      dpdk.ports = ['net_af_packet0,iface=p0,qpairs=3',
                    'net_af_packet1,iface=p1,qpairs=3'])");
  ExpectExactData(OnPacket() + " MRC_ENGINES=2", 2, dpdk, 3);
  EXPECT_GT(server_report_->Number("/mrc/link_rx_handoffs"), 1000);
}

TEST_F(Threads, PlayEveryKindOfRound) {
  for (const std::string flags :
       {"-a -n 2", "--reversed -D 0.1 -Q 7", "--perform_warm_up -n 9 -l 4"}) {
    SCOPED_TRACE(flags);
    Verified(Perf("--self --threads 2 --verify --json " + flags));
  }
}

TEST_F(Threads, ShareTheRateLimit) {
  const Report report = Succeeded(Perf(
      "--self --threads 4 -s 8 -n 50 --rate_limit 1000 --rate_units p --json"));
  EXPECT_GT(report.Number("/results/seconds"), 0.19);
}

TEST_F(Threads, RunOnAnotherVendorsLibrary) {
  Verified(Perf("--self --threads 2 --verify -n 50 --json" + kStandIn));
}

TEST_F(Threads, AllStopAtTheFirstWrongByte) {
  const Outcome outcome =
      Perf("--self --threads 4 --verify -D 1000" + kStandIn, "DAMAGE=flip");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("at offset 65535"));
}

TEST_F(Threads, AllStopAtAnInterruptAndKeepTheirFigures) {
  Process client =
      Start("--self --threads 3 -D 1000 --plane_interval 0.2 --out_json");
  client.AwaitOut("plane0");
  kill(client.pid(), SIGINT);
  EXPECT_EQ(client.Wait().status, 1);
  EXPECT_EQ(Written().Text("/status"), "interrupted");
  EXPECT_GT(Written().Number("/results/n_iterations"), 0);
}

}  // namespace
}  // namespace mrc::test
