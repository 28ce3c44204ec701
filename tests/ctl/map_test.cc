// map, from probe to verdict: real engines and emulated switches, under virtual
// time.

#include <gmock/gmock.h>

#include <algorithm>
#include <cstdio>
#include <set>

#include "absl/strings/str_join.h"
#include "ctl/map/diagnosis.h"
#include "ctl/map/map_json.h"
#include "ctl/map/mapper.h"
#include "engine/engine.h"
#include "link/emulated_fabric.h"

namespace mrc::ctl {

void PrintTo(const Finding& finding, std::ostream* out) {
  *out << finding.target << ":" << finding.kind << " or ["
       << absl::StrJoin(finding.alternatives, " ") << "]";
}

namespace {

using testing::_;
using testing::ElementsAre;
using testing::FieldsAre;
using testing::IsEmpty;
using testing::UnorderedElementsAre;

// Hands back what is sent to it.
class Mirror final : public Link {
 public:
  Mirror() : frames_(1024) {
    state_.carrier = PlaneSet::FirstN(kMaxPlanes);
    state_.room.fill(kMaxBatch);
  }
  const LinkState& Poll(Instant) override { return state_; }
  void Send(std::span<wire::TxFrame> frames, Instant) override {
    for (const wire::TxFrame& frame : frames) {
      Held& held = frames_.at(sent_++);
      wire::Serialize(frame, held.bytes);
      held.frame = {held.bytes, static_cast<uint32_t>(frame.size()),
                    frame.plane};
    }
  }
  size_t Receive(std::span<wire::RxFrame> frames, Instant) override {
    size_t count = 0;
    while (count < frames.size() && read_ < sent_)
      frames[count++] = frames_[read_++].frame;
    return count;
  }
  void Release() override {
    if (read_ == sent_) read_ = sent_ = 0;
  }
  bool PrepareWait() override { return sent_ == 0; }
  void Wait(Duration) override {}
  void Wake() override {}
  void AppendCounters(std::vector<NamedCounter>&) const override {}

 private:
  struct Held {
    Held() {
    }  // NOLINT(modernize-use-equals-default): leaves the bytes untouched.
    wire::RxFrame frame;
    uint8_t bytes[wire::kMaxFrameSize];
  };
  LinkState state_;
  std::vector<Held> frames_;
  size_t sent_ = 0;
  size_t read_ = 0;
};

struct VirtualClock : Clock {
  Instant Now() const override { return now; }
  Instant now{};
};

Survey SurveyFrom(int host, const fabric::AddressPlan& plan,
                  const std::string& faults, int rounds, uint64_t seed) {
  const TransportSettings settings{.plan = plan};
  const IpAddress address =
      *IpAddress::Parse(absl::StrCat("fd00::", absl::Hex(host)));
  VirtualClock clock;
  Mirror mirror;
  EmulatedFabric switches(mirror, {.settings = settings,
                                   .host = host,
                                   .faults = *fabric::ParseFaults(faults),
                                   .seed = seed * 1000 + host});
  PeerPorts board;
  Engine engine({.settings = settings,
                 .info = {.address = address, .planes = plan.planes},
                 .link = &switches,
                 .clock = &clock,
                 .peer_ports = &board,
                 .seed = seed});
  const auto send = [&](const control::ProbePlan& probes) {
    std::optional<control::ProbeResults> results;
    engine.probe_runner().Start(
        probes, [&](control::ProbeResults all) { results = std::move(all); });
    while (engine.Turn(), !results) {
      clock.now =
          std::max(clock.now + 5us,
                   mirror.PrepareWait() ? engine.NextDeadline() : kLongAgo);
    }
    return absl::StatusOr<control::ProbeResults>(*std::move(results));
  };
  return *Mapper({settings, address, send}).Probe(rounds);
}

// Four T0s, with three hosts each.
constexpr fabric::AddressPlan kSmall{
    .planes = 3, .t1_per_plane = 4, .hosts_per_t0 = 3};
constexpr int kHosts = 12;

std::vector<Finding> Map(const std::string& faults, int hosts = kHosts,
                         int rounds = 192, uint64_t seed = 1) {
  Survey survey;
  for (int host = 0; host < hosts; ++host)
    survey += SurveyFrom(host, kSmall, faults, rounds, seed);
  return Diagnose(survey);
}

auto Is(const std::string& target, const std::string& kind) {
  return FieldsAre(target, kind, IsEmpty(), _);
}

struct Case {
  std::string faults;
  std::map<std::string, std::string> kinds;  // By target.
};

Case CaseOf(uint64_t seed) {
  Random random(seed);
  const auto pick = [&](auto... choices) {
    return std::array{choices...}[random.Below(sizeof...(choices))];
  };
  Case drawn;
  for (const size_t count = 1 + random.Below(3); drawn.kinds.size() < count;) {
    const auto below = [&](int bound) {
      return static_cast<int>(random.Below(bound));
    };
    const int plane = below(kSmall.planes);
    const int t0 = below(kHosts / kSmall.hosts_per_t0);
    const int t1 = below(kSmall.t1_per_plane);
    const int host = below(kHosts);
    using Target = fabric::Part;
    const std::string target =
        pick(Target{plane, t0, t1}, Target{plane, t0, t1},
             Target{plane, {}, t1}, Target{plane, t0},
             Target{plane, {}, {}, host})
            .Name();
    const char* share = pick("2%", "5%", "20%");
    const char* time = pick("200us", "1ms", "5ms");
    const char* period = pick("30ms", "100ms");
    using Kind = std::pair<std::string, const char*>;
    const auto [fault, kind] =
        pick(Kind{"blackhole", "dead"}, Kind{"down", "dead"},
             Kind{absl::StrCat("loss=", share), "lossy"},
             Kind{absl::StrCat("corrupt=", share), "corrupting"},
             Kind{absl::StrCat("flap=", period), "flapping"},
             Kind{absl::StrCat("delay=", time), "slow"},
             Kind{"mtu=1500", "small_mtu"});
    if (drawn.kinds.emplace(target, kind).second)
      absl::StrAppend(&drawn.faults, target, ":", fault, ",");
  }
  return drawn;
}

// Returns how many were named exactly: every part, with its kind and no doubt.
int RunCases(int count) {
  int exact = 0;
  const int first = GTEST_FLAG_GET(random_seed);
  for (int seed = first; seed < first + count; ++seed) {
    const Case drawn = CaseOf(seed);
    const std::vector<Finding> findings = Map(drawn.faults, kHosts, 192, seed);
    std::set<std::string> right;
    for (const Finding& finding : findings) {
      const auto is_faulty = [&](const std::string& target) {
        return drawn.kinds.contains(target);
      };
      EXPECT_TRUE(is_faulty(finding.target) ||
                  std::ranges::any_of(finding.alternatives, is_faulty))
          << "seed " << seed << ", " << drawn.faults << " accuses "
          << testing::PrintToString(finding);
      if (is_faulty(finding.target) &&
          drawn.kinds.at(finding.target) == finding.kind &&
          finding.alternatives.empty()) {
        right.insert(finding.target);
      }
    }
    if (right.size() == findings.size() && right.size() == drawn.kinds.size()) {
      ++exact;
    } else {
      std::printf("seed %d, %s gives %s\n", seed, drawn.faults.c_str(),
                  testing::PrintToString(findings).c_str());
    }
  }
  std::printf("%d of %d cases were named exactly\n", exact, count);
  return exact;
}

TEST(Map, NamesTheFaultsOfAFewSeededCases) { EXPECT_GE(RunCases(20), 19); }
TEST(Map, DISABLED_NamesTheFaultsOf200SeededCases) {
  EXPECT_GE(RunCases(200), 190);
}

TEST(Map, AccusesNothingOnAHealthyFabric) {
  EXPECT_THAT(Map("all:dup=5%,all:ecn=50%,all:trim=50%"), IsEmpty());
}

TEST(Map, SaysWhatOneHostCannotTellApart) {
  EXPECT_THAT(Map("plane1/t1.2:blackhole,plane2/t0.0:mtu=1500", 1),
              ElementsAre(FieldsAre("plane1/t0.0-t1.2", "dead",
                                    ElementsAre("plane1/t1.2"), _),
                          FieldsAre("plane2/host0", "small_mtu",
                                    ElementsAre("plane2/t0.0", "plane2"), _)));
  EXPECT_THAT(Map("plane1/t1.2:loss=10%", 1),
              ElementsAre(FieldsAre("plane1/t0.0-t1.2", "lossy",
                                    ElementsAre("plane1/t1.2"), _)));
}

TEST(Map, BlamesTwoLossyLinksAndNotTheSwitchBetweenThem) {
  EXPECT_THAT(Map("plane0/t0.0-t1.1:loss=3%,plane0/t0.2-t1.1:loss=3%"),
              UnorderedElementsAre(Is("plane0/t0.0-t1.1", "lossy"),
                                   Is("plane0/t0.2-t1.1", "lossy")));
}

TEST(Map, BlamesTwoLossySwitchesAndNotTheLinkBetweenThem) {
  EXPECT_THAT(Map("plane0/t0.1:loss=20%,plane0/t1.1:loss=20%"),
              UnorderedElementsAre(Is("plane0/t0.1", "lossy"),
                                   Is("plane0/t1.1", "lossy")));
}

TEST(Map, NamesAPlaneOrTheWholeFabricOnce) {
  EXPECT_THAT(Map("plane2:blackhole"), ElementsAre(Is("plane2", "dead")));
  EXPECT_THAT(Map("all:loss=1%"), ElementsAre(Is("all", "lossy")));
}

TEST(Map, TellsHeavyLossFromFlapping) {
  EXPECT_THAT(Map("plane0/t1.3:loss=60%"),
              ElementsAre(Is("plane0/t1.3", "lossy")));
}

TEST(Map, FindsOneCorruptFrameInAThousand) {
  EXPECT_THAT(Map("plane1/t0.0-t1.3:corrupt=0.1%", 1, 8000),
              ElementsAre(FieldsAre("plane1/t0.0-t1.3", "corrupting",
                                    ElementsAre("plane1/t1.3"), _)));
}

TEST(Map, TellsALinkThatDiesFromOneThatComesBack) {
  EXPECT_THAT(Map("plane0/t0.1-t1.0:blackhole@400ms,plane1/"
                  "t0.1-t1.0:blackhole@100ms-200ms"),
              ElementsAre(Is("plane0/t0.1-t1.0", "dead"),
                          Is("plane1/t0.1-t1.0", "flapping")));
}

TEST(Map, JudgesASurveyThatHasTravelledAsJsonTheSame) {
  const Survey survey =
      SurveyFrom(4, kSmall,
                 "plane0/t1.1:flap=50ms,plane1/t1.2:corrupt=9%,plane2/"
                 "t1.0:delay=1ms,plane2/t1.1:mtu=1500",
                 128, 1);
  const absl::StatusOr<Survey> copy = FromJson(ToJson(survey));
  ASSERT_TRUE(copy.ok()) << copy.status();
  EXPECT_EQ(Diagnose(*copy).size(), 4U);
  EXPECT_EQ(Diagnose(*copy), Diagnose(survey));
}

}  // namespace
}  // namespace mrc::ctl
