// mrc_perf when it, or its peer, is stopped early.

#include <sched.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <filesystem>

#include "system/perf_fixture.h"

namespace mrc::test {
namespace {

using testing::HasSubstr;

// Its first line of rates shows that the run is under way.
constexpr char kEndless[] = " -D 1000 --plane_interval 0.2 --out_json ";
constexpr char kRunning[] = "plane0";

class Ending : public PerfTest {
 protected:
  // 0 if it has none.
  static pid_t ChildOf(const Process& parent) {
    const std::string line = "\nPPid:\t" + std::to_string(parent.pid()) + "\n";
    for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
      const pid_t pid = std::atoi(entry.path().filename().c_str());
      if (pid > 0 &&
          ReadFile(entry.path() / "status").find(line) != std::string::npos) {
        return pid;
      }
    }
    return 0;
  }
};

TEST_F(Ending, AnInterruptKeepsTheFiguresSoFar) {
  for (const std::string test : {"write_bw", "write_lat"}) {
    Process client = Start(test + kEndless + "--self --verify");
    client.AwaitOut(kRunning);
    kill(client.pid(), SIGINT);
    EXPECT_EQ(client.Wait().status, 1);
    const Report report = Written();
    EXPECT_EQ(report.Text("/status"), "interrupted");
    EXPECT_GT(report.Number("/results/n_iterations"), 0);
    EXPECT_GT(report.Number("/mrc/verified_bytes"), 0);
  }
}

TEST_F(Ending, AServerThatMetNoClientStillWritesJson) {
  Process server = Start("-p 0 --out_json");
  server.AwaitErr("waiting");
  kill(server.pid(), SIGTERM);
  EXPECT_EQ(server.Wait().status, 1);
  EXPECT_EQ(Written().Text("/status"), "interrupted");
}

TEST_F(Ending, TheClientNoticesAKilledServer) {
  Process server = Start("-p 0");
  Process client = Start(kEndless + AddressOf(server));
  client.AwaitOut(kRunning);
  kill(server.pid(), SIGKILL);
  EXPECT_EQ(client.Wait().status, 1);
  EXPECT_THAT(Written().Text("/status"), HasSubstr("the server has gone"));
}

TEST_F(Ending, TheServerNoticesAKilledClient) {
  Process server = Start("-p 0 --json");
  Process client = Start(kEndless + AddressOf(server));
  client.AwaitOut(kRunning);
  kill(client.pid(), SIGKILL);
  const Outcome outcome = server.Wait();
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(Report(outcome.out).Text("/status"),
              HasSubstr("the client has gone"));
}

TEST_F(Ending, AnEarlierReportStaysUntilThereIsANewOne) {
  Succeeded(Perf("--self -n 7 --json --out_json"));
  Process client = Start(std::string(kEndless) + "--self");
  client.AwaitOut(kRunning);
  kill(client.pid(), SIGKILL);
  client.Wait();
  EXPECT_EQ(Written().Number("/results/n_iterations"), 7);
  Succeeded(Perf("--self -n 8 --json --out_json"));
  EXPECT_EQ(Written().Number("/results/n_iterations"), 8);
}

TEST_F(Ending, AKilledSelfRunLeavesNoOrphanAndBlocksNoLaterRun) {
  // The orphan then becomes ours to wait for.
  ASSERT_EQ(prctl(PR_SET_CHILD_SUBREAPER, 1), 0);
  Process client = Start(std::string("--self") + kEndless);
  client.AwaitOut(kRunning);
  const pid_t server = ChildOf(client);
  ASSERT_GT(server, 0);
  kill(client.pid(), SIGKILL);
  client.Wait();
  EXPECT_TRUE(
      Eventually([&] { return waitpid(server, nullptr, WNOHANG) == server; }));
  Verified(Perf("--self --verify -n 100 --json"));
}

TEST_F(Ending, ByDefaultASilentFabricIsGivenUpOnAfterSomeSeconds) {
  // The fault's end makes a run that waits too long succeed.
  const std::string flags = "--self -n 1 --json --fault all:blackhole@0s-16s";
  Process lenient = Start(flags);
  Process strict = Start(flags, "MRC_STRICT=1");
  for (const Outcome& outcome : {lenient.Wait(), strict.Wait()}) {
    EXPECT_EQ(outcome.status, 1);
    const Report report(outcome.out);
    EXPECT_THAT(report.Text("/status"), HasSubstr("retry"));
    EXPECT_GT(report.Number("/mrc/longest_stall_us"), 8e6);
  }
}

TEST_F(Ending, TheEndsOfASelfRunShareNoCpu) {
  cpu_set_t mine;
  ASSERT_EQ(sched_getaffinity(0, sizeof(mine), &mine), 0);
  if (CPU_COUNT(&mine) < 2) GTEST_SKIP() << "only one CPU is allowed";
  Process client = Start(std::string("--self") + kEndless);
  client.AwaitOut(kRunning);
  cpu_set_t of_client;
  cpu_set_t of_server;
  ASSERT_EQ(sched_getaffinity(client.pid(), sizeof(mine), &of_client), 0);
  ASSERT_EQ(sched_getaffinity(ChildOf(client), sizeof(mine), &of_server), 0);
  CPU_AND(&mine, &of_client, &of_server);
  EXPECT_EQ(CPU_COUNT(&mine), 0);
}

}  // namespace
}  // namespace mrc::test
