#include "fabric/fault.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <utility>

#include "base/random.h"

namespace mrc::fabric {
namespace {

using testing::HasSubstr;

Fault One(const char* text) { return ParseFaults(text).value().at(0); }

TEST(FaultSyntax, ReadsEveryKindWithItsValue) {
  EXPECT_EQ(One("all:down").kind, FaultKind::kDown);
  EXPECT_EQ(One("all:blackhole").kind, FaultKind::kBlackhole);
  EXPECT_EQ(One("all:dup=1%").kind, FaultKind::kDup);
  EXPECT_EQ(One("all:trim=1%").kind, FaultKind::kTrim);
  EXPECT_DOUBLE_EQ(One("all:loss=100%").probability, 1);
  EXPECT_DOUBLE_EQ(One("all:corrupt=0.1%").probability, 0.001);
  EXPECT_DOUBLE_EQ(One("all:ecn=0%").probability, 0);
  EXPECT_EQ(One("all:delay=200us").period, 200us);
  EXPECT_EQ(One("all:delay=1.5µs").period, 1500ns);
  EXPECT_EQ(One("all:flap=100ms").period, 100ms);
  EXPECT_EQ(One("all:rate=1G").rate, Rate::Gbps(1));
  EXPECT_EQ(One("all:rate=500M").rate, Rate::Gbps(0.5));
  EXPECT_EQ(One("all:mtu=1500").mtu, 1500U);
}

TEST(FaultSyntax, ReadsAListWithWindowsInAnyCaseAndSpacing) {
  const auto faults =
      ParseFaults(" Plane3 : BlackHole @ 1s - 3s , all:loss = 0.1%@500ms,")
          .value();
  ASSERT_EQ(faults.size(), 2U);
  EXPECT_EQ(faults[0].target.plane, 3);
  EXPECT_EQ(faults[0].start, 1s);
  EXPECT_EQ(faults[0].end, 3s);
  EXPECT_EQ(faults[1].start, 500ms);
  EXPECT_EQ(faults[1].end, Duration::max());
  EXPECT_EQ(One("all:down@0-1ms").start, 0s);
  EXPECT_TRUE(ParseFaults("").value().empty());
}

TEST(FaultSyntax, APartHasOneNameHoweverItIsSpelt) {
  for (const char* text :
       {"plane3/t0.1-t1.7", "Plane3/T1.7-T0.1", "p3-t1.7-t0.1"}) {
    EXPECT_EQ(Part::Parse(text).value_or(Part{}).Name(), "plane3/t0.1-t1.7");
  }
  EXPECT_EQ(Part::Parse("p3-t0.1-host1"), Part::Parse("plane3/host1"));
  EXPECT_EQ(Part::Parse("plane3/t0.1-t0.2"), std::nullopt);
}

TEST(FaultSyntax, EachTargetLiesOnTheRoutesThatCrossIt) {
  const Route route =
      AddressPlan{.hosts_per_t0 = 2}.RouteBetween(2, 9, PlaneId(3), 7);
  const auto on = [&](const std::string& target) {
    return One((target + ":down").c_str()).target.IsOn(route);
  };
  for (const char* target :
       {"all", "plane3", "plane3/t0.1", "plane3/t0.4", "plane3/t1.7",
        "plane3/t0.1-t1.7", "plane3/t0.4-t1.7", "plane3/host2",
        "plane3/host9"}) {
    EXPECT_TRUE(on(target)) << target;
  }
  for (const char* target :
       {"plane2", "plane2/t1.7", "plane3/t0.2", "plane3/t1.6",
        "plane3/t0.1-t1.6", "plane3/t0.2-t1.7", "plane3/host3"}) {
    EXPECT_FALSE(on(target)) << target;
  }
}

TEST(FaultSyntax, AnErrorQuotesTheFaultAndSaysWhatWasExpected) {
  const std::pair<const char*, const char*> cases[] = {
      {"plane3", "TARGET:KIND"},
      {":down", "a target"},
      {"plane:down", "a target"},
      {"plane-1:down", "a target"},
      {"plane99999999999:down", "a target"},
      {"plane1/t2.1:down", "a target"},
      {"plane1/t0.1-:down", "a target"},
      {"all:", "a kind"},
      {"all:melt", "a kind"},
      {"all:down=1", "no value"},
      {"all:loss", "a share"},
      {"all:loss=1", "a share"},
      {"all:loss=101%", "a share"},
      {"all:loss=-1%", "a share"},
      {"all:loss=nan%", "a share"},
      {"all:delay=5", "a time"},
      {"all:flap=0s", "a time"},
      {"all:delay=1e30s", "a time"},
      {"all:rate=0G", "bits per second"},
      {"all:mtu=0", "a size"},
      {"all:down@", "times with units"},
      {"all:down@1", "times with units"},
      {"all:down@3s-1s", "after the start"}};
  for (const auto& [text, expected] : cases) {
    const std::string message(
        ParseFaults(std::string("all:down,") + text).status().message());
    EXPECT_THAT(message, HasSubstr(std::string("\"") + text + "\""));
    EXPECT_THAT(message, HasSubstr(expected)) << text;
  }
}

TEST(FaultSyntax, ATargetOutsideTheFabricIsRefusedWithTheRange) {
  const auto check = [](const char* text) {
    return std::string(CheckFaults(ParseFaults(text).value(), {}).message());
  };
  EXPECT_EQ(check("plane7/t0.1023-t1.31:down,plane0/host1023:down"), "");
  EXPECT_THAT(check("plane8:down"), HasSubstr("planes are numbered 0 to 7"));
  EXPECT_THAT(check("plane0/t1.32:down"), HasSubstr("0 to 31"));
  EXPECT_THAT(check("plane0/t0.1024:down"), HasSubstr("T0 switches"));
  EXPECT_THAT(check("plane0/host1024:down"), HasSubstr("hosts"));
}

TEST(FaultSyntax, DamagedTextGivesAnErrorOrAUsableFault) {
  Random random(1);
  for (int round = 0; round < 20000; ++round) {
    std::string text = "plane3/t0.1-t1.7:loss=1.5%@1s-3s,all:flap=1ms";
    text[random.Below(text.size())] = text[random.Below(text.size())];
    text[random.Below(text.size())] = static_cast<char>(random.Next());
    for (const Fault& fault :
         ParseFaults(text).value_or(std::vector<Fault>{})) {
      ASSERT_LT(fault.start, fault.end) << text;
      ASSERT_LE(fault.probability, 1) << text;
      ASSERT_TRUE(fault.kind != FaultKind::kFlap || fault.period > 0ns) << text;
    }
  }
}

}  // namespace
}  // namespace mrc::fabric
