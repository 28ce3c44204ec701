// The parts of mrc_perf that need no device.

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <optional>
#include <thread>
#include <vector>

#include "absl/strings/str_replace.h"
#include "base/error.h"
#include "launcher/job.h"
#include "measure/latency_histogram.h"
#include "measure/meter.h"
#include "measure/pacer.h"
#include "measure/payload.h"
#include "parameters.h"
#include "peers/group.h"
#include "report/json_report.h"

namespace mrc::perf {
namespace {

using testing::HasSubstr;

constexpr MessageId kId = {
    .from = 0, .to = 1, .qp = 3, .round = 5, .number = 7};
constexpr Instant kStart = Instant(100s);

std::vector<uint8_t> Filled(const MessageId& id, size_t size) {
  std::vector<uint8_t> bytes(size);
  FillPayload(id, bytes);
  return bytes;
}

std::string Text(const absl::Status& status) {
  return std::string(status.message());
}

TEST(PerfLimits, EachIsTakenAndOneMoreIsRefused) {
  const auto refusal = [](uint64_t size, uint64_t qps, uint64_t depth,
                          Rank ranks = 2) {
    const Parameters test{.traffic = {.ranks = ranks},
                          .size = size,
                          .iterations = 1,
                          .qps = qps,
                          .depth = depth};
    return std::string(test.Check().message());
  };
  constexpr uint64_t kLargest = uint64_t{1} << 31;
  EXPECT_EQ(refusal(kLargest, 2, 1), "");
  EXPECT_THAT(refusal(kLargest + 1, 1, 1), HasSubstr("to 2147483648"));
  EXPECT_THAT(refusal(kLargest, 3, 1), HasSubstr("limit is 4096 MiB"));
  EXPECT_EQ(refusal(1, 16384, 128), "");
  EXPECT_THAT(refusal(1, 16385, 1), HasSubstr("1 to 16384"));
  EXPECT_THAT(refusal(1, 16384, 129), HasSubstr("at most 2097152"));
  EXPECT_EQ(refusal(1, 1, 16384), "");
  EXPECT_THAT(refusal(1, 1, 16385), HasSubstr("1 to 16384"));
  EXPECT_EQ(refusal(1, 1, 1, 65536), "");
  EXPECT_THAT(refusal(1, 1, 1, 65537), HasSubstr("2 to 65536"));
}

TEST(Payload, NamesAnyWrongByteAtAnySize) {
  for (size_t size = 1; size <= 100; ++size) {
    std::vector<uint8_t> bytes = Filled(kId, size);
    ASSERT_TRUE(CheckPayload(kId, bytes).ok());
    for (size_t at = 0; at < size; ++at) {
      const auto bit = static_cast<uint8_t>(1 << (at % 8));
      bytes[at] ^= bit;
      ASSERT_THAT(Text(CheckPayload(kId, bytes)),
                  HasSubstr(" offset " + std::to_string(at) + ","));
      bytes[at] ^= bit;
    }
  }
}

TEST(Payload, CatchesAPacketOfAnyOtherMessage) {
  for (const std::vector<uint8_t>& other :
       {Filled({1, 0, 3, 5, 7}, 8192), Filled({2, 1, 3, 5, 7}, 8192),
        Filled({0, 2, 3, 5, 7}, 8192), Filled({0, 1, 3, 4, 7}, 8192),
        Filled({0, 1, 2, 5, 7}, 8192), Filled({0, 1, 3, 5, 6}, 8192),
        Filled(kId, 4096),
        Filled({0, 1, 3, 5, 7 + (uint64_t{1} << 32)}, 8192)}) {
    std::vector<uint8_t> bytes = Filled(kId, 8192);
    std::copy_n(other.begin() + 256, 256, bytes.begin() + 256);
    EXPECT_FALSE(CheckPayload(kId, bytes).ok());
  }
}

TEST(Payload, CatchesBytesAtTheWrongOffset) {
  for (const int shift : {1, 4, 8, 32, 256, 4096, 65536}) {
    std::vector<uint8_t> bytes = Filled(kId, 1 << 17);
    std::copy_n(bytes.begin() + shift, 64, bytes.begin());
    EXPECT_FALSE(CheckPayload(kId, bytes).ok()) << shift;
  }
}

TEST(Meter, FaultStallCountsOnlyGapsThatOverlapTheFaultsFirst20Ms) {
  Meter meter(kStart, {kStart + 100ms});
  for (const Duration time : {90ms, 99ms, 103ms, 110ms, 118ms, 121ms, 300ms}) {
    meter.OnCompletions(1, kStart + time);
  }
  EXPECT_EQ(meter.Read().fault_stall_us, 8000);
  EXPECT_EQ(meter.Read().longest_stall_us, 179000);
}

TEST(Meter, AStallThatSpansTheFaultOrNeverEndsCountsInFull) {
  Meter meter(kStart, {kStart + 100ms});
  meter.OnCompletions(1, kStart + 50ms);
  meter.OnAbort(kStart + 1s);
  EXPECT_EQ(meter.Read().fault_stall_us, 950000);
}

TEST(Meter, PeakIsTheBestWindow) {
  Meter meter(kStart, {});
  meter.OnCompletions(100, kStart + 100ms);
  meter.OnCompletions(300, kStart + 200ms);
  EXPECT_DOUBLE_EQ(meter.Read().PeakRate(), 3000);
  EXPECT_DOUBLE_EQ(meter.Read().AverageRate(), 2000);
}

TEST(Meter, WorstIsTheSlowestWindowAndZeroAfterALongerGap) {
  Meter meter(kStart, {});
  meter.OnCompletions(5, kStart + 50ms);
  EXPECT_DOUBLE_EQ(meter.Read().WorstRate(), 100);
  meter.OnCompletions(295, kStart + 100ms);
  meter.OnCompletions(100, kStart + 200ms);
  meter.OnCompletions(300, kStart + 300ms);
  EXPECT_DOUBLE_EQ(meter.Read().WorstRate(), 1000);
  meter.OnCompletions(1000, kStart + 401ms);
  EXPECT_EQ(meter.Read().WorstRate(), 0);
}

TEST(Meter, SeesNothingOfTheMargins) {
  Meter meter(kStart + 1s, {}, kStart + 1100ms);
  for (const Duration time : {1ms, 990ms, 1010ms, 1080ms, 1101ms, 9000ms}) {
    meter.OnCompletions(1, kStart + time);
  }
  EXPECT_DOUBLE_EQ(meter.Read().AverageRate(), 20);
  EXPECT_EQ(meter.Read().longest_stall_us, 70000);
}

TEST(Pacer, ReachesItsRateAndDoesNotMakeUpForAnOutage) {
  Pacer pacer(10000, 1, kStart);
  uint64_t sent = 0;
  for (Instant now = kStart; now <= kStart + 1s; now += 130us) {
    const uint64_t allowed = pacer.Allowance(now);
    pacer.Spend(allowed);
    sent += allowed;
  }
  EXPECT_EQ(sent, 9999U);
  EXPECT_EQ(pacer.Allowance(kStart + 60s), 201U);
}

TEST(Pacer, AnEnormousRateIsNoLimit) {
  for (const double rate : {1e30, HUGE_VAL}) {
    Pacer pacer(rate, 1, kStart);
    EXPECT_EQ(pacer.Allowance(kStart), 0U);
    EXPECT_GT(pacer.Allowance(kStart + 1us), 1000000U);
  }
}

TEST(Tally, PoolsLatenciesAsIfTheyWereOneSetOfSamples) {
  LatencyHistogram parts[2];
  LatencyHistogram whole;
  for (int i = 1; i <= 400; ++i) {
    parts[i > 100].Add(i * 2us);
    whole.Add(i * 2us);
  }
  Tally tally = {.messages = 100, .latency = parts[0].Summary()};
  tally.Add({});
  tally.Add({.messages = 300, .latency = parts[1].Summary()});
  EXPECT_EQ(tally.latency.min, 1);
  EXPECT_EQ(tally.latency.max, 400);
  EXPECT_NEAR(tally.latency.mean, whole.Summary().mean, 1e-6);
  EXPECT_NEAR(tally.latency.deviation, whole.Summary().deviation, 1e-6);
  EXPECT_GE(tally.latency.p99, whole.Summary().p99);
}

TEST(Meter, RatesHoldWithNoTrafficAndOverThreeDays) {
  Meter meter(kStart, {});
  EXPECT_EQ(meter.Read().PeakRate(), 0);
  meter.OnCompletions(uint64_t{1} << 33, kStart + std::chrono::hours(72));
  EXPECT_DOUBLE_EQ(meter.Read().AverageRate(), 0x1p33 / (72 * 3600));
}

TEST(LatencyHistogram, ReportsHalfARoundTripAndKeepsTheSlowest) {
  LatencyHistogram histogram;
  EXPECT_EQ(histogram.Summary().max, 0);
  for (int i = 1; i <= 1000; ++i) histogram.Add(i * 2us);
  const Latency latency = histogram.Summary();
  EXPECT_EQ(latency.min, 1);
  EXPECT_EQ(latency.max, 1000);
  EXPECT_NEAR(latency.mean, 500.5, 1e-6);
  EXPECT_NEAR(latency.deviation, 288.675, 1e-3);
  EXPECT_NEAR(latency.median, 500, 0.5);
  EXPECT_NEAR(latency.p99, 990, 0.99);
  EXPECT_NEAR(latency.p999, 999, 0.999);
}

TEST(Group, DeliversWhatThePeerSentBeforeItLeft) {
  auto sockets = Socket::Pair();
  Group client(Hello{});
  client.Add(1, Channel(std::move(sockets->first)));
  {
    Group server(Hello{.rank = 1});
    server.Add(0, Channel(std::move(sockets->second)));
    server.SendToAll(Tally{.messages = uint64_t{1} << 60});
  }
  EXPECT_EQ(client.Collect<Tally>().value()[0].messages, uint64_t{1} << 60);
  EXPECT_THAT(Text(client.Barrier()), HasSubstr("the server has gone"));
}

TEST(Group, RecoversFromAFailureButNotFromAnInterruptOrADeath) {
  auto sockets = Socket::Pair();
  std::optional<Group> client(Hello{});
  client->Add(1, Channel(std::move(sockets->first)));
  std::thread peer([&] {
    Group server(Hello{.rank = 1});
    server.Add(0, Channel(std::move(sockets->second)));
    server.Fail(absl::InternalError("a dead plane"));
    server.SendToAll(Parcel{"stale"});
    EXPECT_TRUE(server.Recover().ok());
    server.SendToAll(Parcel{"fresh"});
    EXPECT_TRUE(server.Barrier().ok());
    server.Fail(Error(EINTR, "interrupted"));
    EXPECT_THAT(Text(server.Recover()), HasSubstr("the client has gone"));
  });
  EXPECT_THAT(Text(client->Barrier()), HasSubstr("a dead plane"));
  EXPECT_TRUE(client->Recover().ok());
  EXPECT_EQ(client->Collect<Parcel>().value()[0].text, "fresh");
  EXPECT_TRUE(client->Barrier().ok());
  EXPECT_THAT(Text(client->Recover()), HasSubstr("interrupted"));
  client.reset();
  peer.join();
}

TEST(Hello, ARankIsCrowdedOnlyIfItsCpusHaveMoreRanksThanThereAreOfThem) {
  const auto on = [](const char* machine, std::vector<uint16_t> cpus) {
    return Hello{.boot_id = machine, .cpus = std::move(cpus)};
  };
  const Hello both = on("a", {0, 1});
  const Hello bound = on("a", {0});
  EXPECT_FALSE(IsCrowded(both, {both, both, on("b", {0, 1}), on("a", {2})}));
  EXPECT_TRUE(IsCrowded(both, {both, both, both}));
  EXPECT_FALSE(IsCrowded(bound, {bound, on("a", {1})}));
  EXPECT_TRUE(IsCrowded(bound, {bound, bound}));
  EXPECT_FALSE(IsCrowded(both, {both, on("b", {0, 1})}, 2));
  EXPECT_TRUE(IsCrowded(both, {both, both}, 2));
}

TEST(Launcher, FindsTheFirstHostOfASlurmList) {
  EXPECT_EQ(FirstHost("gpu-a,gpu-b"), "gpu-a");
  EXPECT_EQ(FirstHost("gpu[008-011,20],login"), "gpu008");
  EXPECT_EQ(FirstHost("r[3,1]-n[07-09].x,r9"), "r3-n07.x");
  EXPECT_EQ(FirstHost(""), "");
}

TEST(Messages, RefuseANumberThatItsFieldCannotHold) {
  const std::string hello = Encode(Hello{.rank = 777, .cpus = {888}});
  const auto decodes = [&](const char* field, const char* number) {
    return Decode(absl::StrReplaceAll(hello, {{field, number}})).ok();
  };
  EXPECT_TRUE(decodes("777", "4294967295"));
  EXPECT_TRUE(decodes("888", "65535"));
  for (const char* number : {"4294967296", "-1", "1.5", "1e300", "true"}) {
    EXPECT_FALSE(decodes("777", number)) << number;
    EXPECT_FALSE(decodes("888", number)) << number;
  }
}

TEST(JsonReport, APeersCounterReplacesNoKey) {
  Results results;
  results.network.counters = {{"intervals", 7}, {"other", 8}};
  EXPECT_THAT(JsonReport(results, {}),
              testing::AllOf(HasSubstr("\"intervals\": []"),
                             HasSubstr("\"other\": 8")));
}

TEST(Channel, RefusesAnotherProgramOrVersion) {
  for (const std::string line :
       {"GET / HTTP/1.1\n", "[]\n", "{\"mrc_perf\":1,\"kind\":3,\"body\":0}\n",
        "{\"mrc_perf\":4,\"kind\":9,\"body\":0}\n",
        "{\"mrc_perf\":4,\"kind\":0,\"body\":{}}\n"}) {
    auto sockets = Socket::Pair();
    ASSERT_GT(write(sockets->second.fd(), line.data(), line.size()), 0);
    Channel channel(std::move(sockets->first));
    channel.Read();
    EXPECT_THAT(Text(channel.status()),
                HasSubstr("another program or version"));
  }
}

}  // namespace
}  // namespace mrc::perf
