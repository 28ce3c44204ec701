// A server that meets strangers, greedy clients and many clients.

#include <sys/socket.h>

#include <csignal>

#include "peers/meeting.h"
#include "system/perf_fixture.h"

namespace mrc::test {
namespace {

using testing::HasSubstr;
using testing::Not;

class Server : public PerfTest {
 protected:
  static connect::Socket Say(const Process& server, const std::string& bytes) {
    connect::Socket socket =
        connect::Socket::Connect("127.0.0.1", PortOf(server), 10s).value();
    socket.Send(bytes.data(), bytes.size()).IgnoreError();
    return socket;
  }
};

TEST_F(Server, IsNotDisturbedByConnectionsThatAreNotClients) {
  Process server = Start("-p 0 --json");
  const std::string hello = perf::Encode(perf::Hello{});
  std::vector<connect::Socket> strangers;
  for (const std::string& bytes :
       {std::string("GET / HTTP/1.1\r\n\r\n"), std::string(50000, '['),
        std::string("\xff\0\n", 3), hello.substr(0, hello.size() / 2),
        perf::Encode(perf::Ready{}) + "\n",
        perf::Encode(perf::Failure{"no"}) + "\n",
        perf::Encode(perf::Hello{.job = "of ranks"}) + "\n"}) {
    strangers.push_back(Say(server, bytes));
    Say(server, bytes);
  }
  // More silent ones than it keeps.
  for (int i = 0; i < 100; ++i) strangers.push_back(Say(server, ""));
  Verified(Perf("--verify -n 10 --json" + AddressOf(server)));
  Verified(server.Wait());
}

TEST_F(Server, TellsAClientOfAnotherVersionWhichOneItIs) {
  const Process server = Start("-p 0");
  const connect::Socket old =
      Say(server, "{\"mrc_perf\":1,\"kind\":0,\"body\":{}}\n");
  char reply[100] = "";
  EXPECT_TRUE(Eventually([&] { return recv(old.fd(), reply, 99, 0) >= 0; }));
  EXPECT_TRUE(perf::Decode(reply).ok()) << reply;
}

TEST_F(Server, ChecksAPlanThatNoCommandLineCouldGive) {
  const std::pair<perf::Parameters, std::string> cases[] = {
      {{.size = 1 << 30, .iterations = 1, .qps = 1000},
       "the buffers would take"},
      {{.size = 1, .iterations = 1, .signal_period = 0}, "-Q is 0"},
      {{.traffic = {.ranks = 4}, .size = 1, .iterations = 1},
       "the test is for another"}};
  for (const auto& [test, cause] : cases) {
    Process server = Start("-p 0");
    perf::Group client(perf::Hello{});
    ASSERT_TRUE(perf::CallServer("127.0.0.1", PortOf(server), client).ok());
    client.SendToAll(perf::Plan{test});
    EXPECT_THAT(std::string(client.Collect<perf::Cards>().status().message()),
                HasSubstr("at the server: " + cause));
    EXPECT_EQ(server.Wait().status, 1);
  }
}

TEST_F(Server, APersistentOneOutlivesEveryKindOfClient) {
  Process server = Start("-p 0 --persistent --out_json");
  const std::string address = AddressOf(server);
  EXPECT_EQ(Perf("-u 8 --fault all:blackhole" + address).status, 1);
  {
    const Process killed = Start("-D 1000 --plane_interval 0.05" + address);
    killed.AwaitOut("plane0");
  }
  // One waits for the other, and the first client's fault is gone.
  Process one = Start("write_lat --verify -n 100 --json" + address);
  Process other = Start("-b --verify -n 100 --json" + address);
  Verified(one.Wait());
  Verified(other.Wait());
  Verified(Perf("--verify -s 123 -n 1 --json" + address));

  kill(server.pid(), SIGTERM);
  const Outcome outcome = server.Wait();
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.err, HasSubstr("the client has gone"));
  EXPECT_EQ(Written().Number("/results/MsgSize"), 123);
}

TEST_F(Server, HoldsClientsToItsLimits) {
  const Process server = Start(
      "-p 0 --persistent --max_memory 1M --max_duration 1 --max_threads 2");
  const std::pair<std::string, std::string> cases[] = {
      {"-s 1M -q 2", "--max_memory is 1048576"},
      {"-s 1M --threads 2", "--max_memory is 1048576"},
      {"--threads 3", "--max_threads is 2"},
      {"-D 1", "--max_duration, 1 s; lower -D"},
      {"--run_infinitely -D 0.1", "leave out --run_infinitely"},
      {"-n 1000000000000", "took longer than the server's --max_duration"}};
  for (const auto& [flags, cause] : cases) {
    const Outcome outcome = Perf(flags + AddressOf(server));
    EXPECT_EQ(outcome.status, 1);
    EXPECT_THAT(outcome.err, HasSubstr(cause));
  }
  EXPECT_THAT(Perf("-s 1M -n 1" + AddressOf(server)).err,
              Not(HasSubstr("--max_memory")));
}

TEST_F(Server, GivesUpOnAStoppedClientButNotOnAQuietOne) {
  Process server = Start("-p 0 --peer_timeout 1");
  const Process client =
      Start("-D 1000 --plane_interval 0.5" + AddressOf(server));
  EXPECT_TRUE(Eventually([&] {
    const std::string out = client.AwaitOut("plane0");
    return std::ranges::count(out.substr(out.find("plane0")), '\n') > 3;
  }));
  kill(client.pid(), SIGSTOP);
  const Outcome outcome = server.Wait();
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("the client has said nothing for 1 s"));
}

TEST_F(Server, AClientGivesUpOnAListenerThatSaysNothing) {
  const connect::Socket listener = connect::Socket::Listen(0).value();
  const Outcome outcome = Perf("127.0.0.1 --peer_timeout 0.2 -p " +
                               std::to_string(listener.LocalAddress().port()));
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("is another program"));
}

}  // namespace
}  // namespace mrc::test
