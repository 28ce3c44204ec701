// What a controller's policy does to a steady stream.

#include "policy/steering.h"

#include <gmock/gmock.h>

#include <set>

#include "controller/policy_rules.h"
#include "engine/stream.h"

namespace mrc::test {
namespace {

class Steered : public testing::Test {
 protected:
  void TearDown() override { EXPECT_TRUE(stream_->Finish()); }

  void Apply(const control::Policy& wanted) {
    control::Policy next = wanted;
    ASSERT_TRUE(control::Admit(policy_, next, {}).ok());
    policy_ = next;
    sim::Core& core = sim_.host(0).core();
    core.engine().Steer(std::make_shared<control::Steering>(
        policy_, sim_.config().settings, sim_.host(0).address()));
    core.Wake();
  }
  void Start() {
    link_.emplace(sim_, QpSetup{.connect = {.ev_profile = 1, .cc_profile = 1}});
    stream_.emplace(sim_, link_->a, link_->b);
    sim_.RunFor(1ms);
  }
  // The planes and T1s that a host's packets of any kind cross.
  std::set<std::pair<int, int>> Crossed(int host, Duration length) {
    crossed_.clear();
    Tap(sim_, [this, host](const fabric::Route& route, const wire::Packet&) {
      if (route.source_host == host)
        crossed_.emplace(route.plane.index(), route.t1);
      return true;
    });
    sim_.RunFor(length);
    return crossed_;
  }

  sim::Simulation sim_{{.port_rate = Rate::Gbps(10)}};
  control::Policy policy_;
  std::set<std::pair<int, int>> crossed_;
  std::optional<Connection> link_;
  std::optional<Stream> stream_;
};

TEST_F(Steered, NothingCrossesADeniedSwitchEvenWhileEverythingElseFails) {
  Start();
  control::Policy policy;
  policy.denials = {{{.plane = 3, .t1 = 7}},
                    {{.plane = 4, .t0 = 1, .t1 = 2}},
                    {{.plane = 5, .t0 = 9}}};
  Apply(policy);
  sim_.RunFor(100us);
  EXPECT_EQ(Crossed(0, 2ms).size(), 254U);
  SetFaults(sim_, "all:blackhole");
  const auto crossed = Crossed(0, 2s);
  EXPECT_GT(crossed.size(), 100U);
  EXPECT_FALSE(crossed.contains({3, 7}) || crossed.contains({4, 2}));
  SetFaults(sim_, "");
  Apply({});
  sim_.RunFor(200ms);
  EXPECT_EQ(Crossed(0, 2ms).size(), 256U);
}

TEST_F(Steered, ThePeerLeavesADeniedPlaneToo) {
  Start();
  control::Policy policy;
  policy.denials = {{{.plane = 3}}};
  Apply(policy);
  sim_.RunFor(1ms);
  for (const int host : {0, 1}) {
    for (const auto& [plane, t1] : Crossed(host, 3ms))
      EXPECT_NE(plane, 3) << "from host " << host;
  }
  EXPECT_EQ(link_->Paths().planes[3].state, PathState::kDenied);
  EXPECT_EQ(link_->a.count(QpCounter::kRetransmits), 0U);
}

TEST_F(Steered, AProfileKeepsItsLeastNumberOfEvsActive) {
  control::Policy policy;
  control::EvProfile& profile = policy.ev_profiles[1];
  profile.state = control::ProfileState::kOnline;
  profile.min_active = 30;
  ASSERT_TRUE(control::Populate(profile, 32, policy, {}).ok());
  Apply(policy);
  Start();
  EXPECT_EQ(Crossed(0, 1ms).size(), 32U);
  SetFaults(
      sim_,
      "plane0/t1.0:blackhole,plane1/t1.1:blackhole,plane2/t1.2:blackhole");
  sim_.RunFor(10ms);
  EXPECT_EQ(
      std::ranges::count_if(link_->Paths().paths, &PathReport::retirements), 2);
}

TEST_F(Steered, TheWindowFollowsItsProfileAsThatChanges) {
  control::Policy policy;
  policy.cc_profiles[1] = {control::ProfileState::kOnline, {.max_cwnd = 8192}};
  Apply(policy);
  Start();
  EXPECT_LT(stream_->ShareOfLineRate(2ms), 0.2);
  policy.cc_profiles[1].tuning = {};
  Apply(policy);
  EXPECT_GT(stream_->ShareOfLineRate(2ms), 0.8);
}

}  // namespace
}  // namespace mrc::test
