// mrc_ctl.h: the rules of profiles, and the state that holds them.

#include <unistd.h>

#include <cmath>
#include <cstring>
#include <fstream>
#include <set>

#include "ctl/ctl_rig.h"

namespace mrc::test {
namespace {

bool Same(const mrc_ctl_ev& a, const mrc_ctl_ev& b) {
  return std::memcmp(&a, &b, sizeof a) == 0;
}

class Profiles : public ApiTest {
 protected:
  Host host_;
  Control control_{host_};
};

TEST_F(Profiles, TheDeviceTellsItsLimits) {
  control_.AddAuto(1);
  mrc_ctl_device_attr attr{};
  int supported = 0;
  ASSERT_EQ(mrc_ctl_query_device_ex(host_.verbs.get(), control_.context, &attr,
                                    &supported),
            0);
  EXPECT_EQ(supported, 1);
  EXPECT_EQ(attr.phy_port_mask, 0xFFU);
  EXPECT_EQ(attr.ev.ev_free_count, attr.ev.ev_max_count - 256);
  EXPECT_EQ(attr.ev.ev_max_width, 128U);
  EXPECT_STREQ(attr.cc.algorithms[0], "uet-1.0-nscc");
  EXPECT_EQ(attr.cc.algorithms[1], nullptr);
  EXPECT_MINUS_ONE(mrc_ctl_query_device(host_.verbs.get(), nullptr), EINVAL,
                   "attr is NULL");
}

TEST_F(Profiles, ADeviceHoldsSoManyAndNoMore) {
  mrc_ctl_cc_profile_attr attr{};
  attr.profile_state = MRC_CTL_PROFILE_OFFLINE;
  const auto add = [&](uint64_t id) {
    return mrc_ctl_modify_cc_profile(
        control_.context, id, &attr,
        MRC_CTL_CC_PROFILE_STATE | MRC_CTL_CC_PROFILE_ALGORITHM);
  };
  for (uint64_t id = 0; id < 1024; ++id) ASSERT_EQ(add(id), 0);
  EXPECT_MINUS_ONE(add(1024), ENOSPC, "1024 profiles of each kind");
}

TEST_F(Profiles, HoldSoManyEvsAndFieldsAndNoMore) {
  using Fields = std::vector<mrc_ctl_ev_fmt_field>;
  control_.AddFormat(1, MRC_CTL_EV_FMT_MODE_SRV6, Fields(16, {8}));
  EXPECT_ANY_THROW(
      control_.AddFormat(2, MRC_CTL_EV_FMT_MODE_SRV6, Fields(17, {1})));
  EXPECT_TRUE(std::strstr(mrc_ext_last_error(), "the most is 16"));

  const auto start = [&](uint64_t id, uint32_t count) {
    return control_.StartProfile(id, MRC_CTL_EV_MODE_EXP, 1, count);
  };
  EXPECT_MINUS_ONE(start(0, 1025), EINVAL, "1 to 1024");
  for (uint64_t id = 0; id < 64; ++id) ASSERT_EQ(start(id, 1024), 0);
  EXPECT_MINUS_ONE(start(64, 1), ENOSPC, "65536 EVs");
}

TEST_F(Profiles, MoveOneStepAtATime) {
  EXPECT_MINUS_ONE(control_.MoveProfile(7, MRC_CTL_PROFILE_ONLINE), EINVAL,
                   "go through OFFLINE");
  EXPECT_MINUS_ONE(control_.MoveProfile(7, MRC_CTL_PROFILE_OFFLINE), EINVAL,
                   "MRC_CTL_EV_PROFILE_MODE");
  control_.AddAuto(7);
  EXPECT_MINUS_ONE(control_.StartProfile(7, MRC_CTL_EV_MODE_AUTO, 0, 0), EINVAL,
                   "the profile is ONLINE");
  EXPECT_MINUS_ONE(control_.MoveProfile(7, MRC_CTL_PROFILE_INIT), EINVAL,
                   "go through OFFLINE");
  mrc_ctl_ev_profile_attr attr{};
  attr.ev_count = 8;
  EXPECT_MINUS_ONE(mrc_ctl_modify_ev_profile(control_.context, 7, &attr,
                                             MRC_CTL_EV_PROFILE_COUNT),
                   EINVAL, "while it is online");
  EXPECT_MINUS_ONE(
      mrc_ctl_modify_ev_profile(
          control_.context, 7, &attr,
          MRC_CTL_EV_PROFILE_EV_OP | MRC_CTL_EV_PROFILE_EV_FIELDS_OP),
      EINVAL, "not both");
  EXPECT_MINUS_ONE(
      mrc_ctl_modify_ev_profile(control_.context, 7, &attr, 1 << 20), EINVAL,
      "unknown bits");
  EXPECT_EQ(control_.MoveProfile(7, MRC_CTL_PROFILE_OFFLINE), 0);
  EXPECT_EQ(control_.MoveProfile(7, MRC_CTL_PROFILE_INIT), 0);
  ASSERT_EQ(mrc_ctl_query_ev_profile(control_.context, 7, &attr, kStateBit), 0);
  EXPECT_EQ(attr.profile_state, MRC_CTL_PROFILE_INIT);
}

TEST_F(Profiles, StayOnlineWhileSomethingDependsOnThem) {
  control_.AddFormat(1, MRC_CTL_EV_FMT_MODE_UDP, {{16}});
  control_.AddExplicit(2, 1, {EvOf(1, "c001")});
  EXPECT_MINUS_ONE(control_.MoveFormat(1, MRC_CTL_PROFILE_OFFLINE), EBUSY,
                   "EV profile 2");
  Child user([](const Child& parent) {
    const Host host;
    const Endpoint endpoint(host);
    Change change = Change::To(IBV_QPS_INIT);
    change.mrc.profile.ev_profile_id = 2;
    change.mrc_mask = MRC_QP_EV_PROFILE_ID;
    Require(change.ApplyTo(endpoint.qp.get()) == 0);
    parent.Exchange();
    pause();
  });
  user.Exchange();
  EXPECT_MINUS_ONE(control_.MoveProfile(2, MRC_CTL_PROFILE_OFFLINE), EBUSY,
                   "a QP of process");
  user.Kill();
  EXPECT_EQ(control_.MoveProfile(2, MRC_CTL_PROFILE_OFFLINE), 0);
  EXPECT_EQ(control_.MoveFormat(1, MRC_CTL_PROFILE_OFFLINE), 0);
  EXPECT_MINUS_ONE(control_.MoveProfile(2, MRC_CTL_PROFILE_ONLINE), EINVAL,
                   "is not online");
}

TEST_F(Profiles, FieldsMustFitTheirFormat) {
  control_.AddFormat(1, MRC_CTL_EV_FMT_MODE_STEV, {{10}, {8}});
  const auto start = [&](std::vector<mrc_ctl_ev_field> fields) {
    return control_.StartProfile(2, MRC_CTL_EV_MODE_GEN, 1, 4, fields);
  };
  const mrc_ctl_ev_field good{8, 0, 0, 15, 0xF0};
  EXPECT_MINUS_ONE(start({good, good, good}), E2BIG, "3 fields");
  EXPECT_MINUS_ONE(start({good, {9, 0, 0, 1, 1}}), EINVAL,
                   "field 1: its width is 9");
  EXPECT_MINUS_ONE(start({{8, 0x100, 0, 1, 1}}), EINVAL, "must fit");
  EXPECT_MINUS_ONE(start({{8, 0, 0, 16, 0xF0}}), EINVAL, "max_val");
  EXPECT_MINUS_ONE(control_.StartProfile(2, MRC_CTL_EV_MODE_GEN, 9, 4), ENOENT,
                   "no format profile 9");
  EXPECT_MINUS_ONE(control_.StartProfile(2, MRC_CTL_EV_MODE_EXP, 1, 5000),
                   EINVAL, "ev_count");
  EXPECT_ANY_THROW(control_.AddFormat(3, MRC_CTL_EV_FMT_MODE_UDP, {{16}, {1}}));

  mrc_ctl_ev_fmt_field widths[2] = {};
  mrc_ctl_ev_fmt_profile_attr attr{};
  attr.ev_fmt_op = {MRC_CTL_EV_FMT_OP_QUERY_FIELDS, widths, 1};
  EXPECT_MINUS_ONE(mrc_ctl_query_ev_fmt_profile(control_.context, 1, &attr,
                                                MRC_CTL_EV_FMT_PROFILE_OP),
                   E2BIG, "room for 2");
  ASSERT_EQ(mrc_ctl_query_ev_fmt_profile(control_.context, 1, &attr,
                                         MRC_CTL_EV_FMT_PROFILE_OP),
            0);
  EXPECT_EQ(widths[1].width, 8);
  EXPECT_EQ(attr.ev_fmt_mode, MRC_CTL_EV_FMT_MODE_STEV);
}

TEST_F(Profiles, GeneratedEvsAreDistinctAndWithinTheirRanges) {
  control_.AddFormat(1, MRC_CTL_EV_FMT_MODE_STEV, {{16}, {16}});
  ASSERT_EQ(
      control_.StartProfile(2, MRC_CTL_EV_MODE_GEN, 1, 96,
                            {{8, 0, 3, 6, 0xFF}, {12, 0xC00, 10, 12, 0xFF}}),
      0);
  std::set<std::tuple<int, int, int>> seen;
  for (const mrc_ctl_ev_op_entry& entry : control_.Evs(2)) {
    const uint8_t* value = entry.ev.val;
    EXPECT_TRUE(value[0] >= 3 && value[0] <= 6 && value[1] >= 10 &&
                value[1] <= 12 && value[2] == 0);
    seen.emplace(entry.ev.port, value[0], value[1]);
  }
  EXPECT_EQ(seen.size(), 96U);
}

TEST_F(Profiles, EvOperationsStopAtTheFirstFailureAndKeepWhatWasDone) {
  control_.AddFormat(1, MRC_CTL_EV_FMT_MODE_UDP, {{16}});
  ASSERT_EQ(control_.StartProfile(2, MRC_CTL_EV_MODE_EXP, 1, 4), 0);
  const mrc_ctl_ev none = MRC_CTL_EV_UNPOPULATED;
  const mrc_ctl_ev a = EvOf(1, "c001");
  const mrc_ctl_ev b = EvOf(2, "c002");
  EXPECT_MINUS_ONE(control_.EvOp(2, MRC_CTL_EV_OP_REPLACE_EV,
                                 {{none, a, MRC_CTL_EV_DENIED, 0},
                                  {b, a, MRC_CTL_EV_GOOD, 0},
                                  {none, b, MRC_CTL_EV_GOOD, 0}}),
                   ENOENT, "entry 1");
  EXPECT_TRUE(Same(control_.Evs(2)[0].ev, a) &&
              Same(control_.Evs(2)[1].ev, none));
  EXPECT_EQ(control_.Evs(2)[0].state, MRC_CTL_EV_DENIED);
  EXPECT_MINUS_ONE(control_.MoveProfile(2, MRC_CTL_PROFILE_ONLINE), EINVAL,
                   "EV 1 is unpopulated");
  EXPECT_MINUS_ONE(control_.EvOp(2, MRC_CTL_EV_OP_REPLACE_EV,
                                 {{none, EvOf(9, "01"), MRC_CTL_EV_GOOD, 0}}),
                   EINVAL, "no port 9");
  EXPECT_MINUS_ONE(control_.EvOp(2, MRC_CTL_EV_OP_MODIFY_EV_STATE,
                                 {{a, none, MRC_CTL_EV_ASSUMED_BAD, 0}}),
                   EINVAL, "state must be");
  EXPECT_EQ(
      control_.EvOp(2, MRC_CTL_EV_OP_REPLACE_EV,
                    {{none, b, MRC_CTL_EV_GOOD, MRC_CTL_EV_OP_F_ALL_COPIES}}),
      0);
  EXPECT_TRUE(Same(control_.Evs(2)[3].ev, b));
  EXPECT_EQ(control_.MoveProfile(2, MRC_CTL_PROFILE_ONLINE), 0);
}

TEST_F(Profiles, ACcProfileKeepsItsConfigAndRefusesNonsense) {
  mrc_ctl_cc_nscc_cfg config{};
  config.gamma = NAN;
  mrc_ctl_cc_profile_attr attr{
      MRC_CTL_PROFILE_OFFLINE, MRC_CTL_PROFILE_INIT, "cubic", &config, {}};
  constexpr int kAll =
      kStateBit | MRC_CTL_CC_PROFILE_ALGORITHM | MRC_CTL_CC_PROFILE_CONFIG;
  EXPECT_MINUS_ONE(mrc_ctl_modify_cc_profile(control_.context, 1, &attr, kAll),
                   EINVAL, "cubic");
  attr.algorithm = "uet-1.0-nscc";
  EXPECT_MINUS_ONE(mrc_ctl_modify_cc_profile(control_.context, 1, &attr, kAll),
                   EINVAL, "gamma");
  config.gamma = 0.25;
  ASSERT_EQ(mrc_ctl_modify_cc_profile(control_.context, 1, &attr, kAll), 0);
  attr = {};
  ASSERT_EQ(mrc_ctl_query_cc_profile(control_.context, 1, &attr, kAll), 0);
  EXPECT_EQ(static_cast<const mrc_ctl_cc_nscc_cfg*>(attr.cc_config)->gamma,
            0.25);
}

TEST_F(Profiles, AControllerKilledAtAnyMomentLeavesAWholeChangeOrNone) {
  control_.AddAuto(1);
  for (int round = 0; round < 20; ++round) {
    Child controller([](const Child& parent) {
      const Host host;
      const Control control(host);
      std::vector<mrc_ctl_ev_op_entry> entries = control.Evs(1);
      parent.Exchange();
      for (bool deny = true;; deny = !deny) {
        for (mrc_ctl_ev_op_entry& entry : entries)
          entry.state = deny ? MRC_CTL_EV_DENIED : MRC_CTL_EV_GOOD;
        Require(control.EvOp(1, MRC_CTL_EV_OP_MODIFY_EV_STATE, entries) == 0);
      }
    });
    controller.Exchange();
    usleep(1000 + 150 * round);
    controller.Kill();
    const std::vector<mrc_ctl_ev_op_entry> entries = control_.Evs(1);
    ASSERT_EQ(entries.size(), 256U);
    for (const mrc_ctl_ev_op_entry& entry : entries)
      ASSERT_EQ(entry.state, entries[0].state);
    ASSERT_EQ(control_.SetPort(1, MRC_CTL_PORT_ADMIN_ENABLED), 0);
  }
}

class StoredState : public ApiTest {
 protected:
  StoredState() { Control(Host()).AddAuto(1); }

  void Overwrite(int offset, char byte) const {
    std::fstream(folder_ + "/run/control.mrc0/policy",
                 std::ios::in | std::ios::out)
        .seekp(offset)
        .put(byte);
  }
};

TEST_F(StoredState, OutlivesTheController) {
  EXPECT_EQ(Control(Host()).Evs(1).size(), 256U);
}

TEST_F(StoredState, OfAnotherVersionIsRefused) {
  Overwrite(sizeof R"({"version":)" - 1, '3');
  EXPECT_NULL(OpenDevice("mrc0"), EPROTO, "format version 3");
}

TEST_F(StoredState, ThatIsDamagedIsRefused) {
  Overwrite(500, 0x55);
  EXPECT_NULL(OpenDevice("mrc0"), EPROTO, "is damaged; delete it");
}

TEST_F(StoredState, ForAnotherConfigurationIsIgnoredAndCanBeRemoved) {
  Configure("planes = 2");
  const Host host;
  const Endpoint endpoint(host);
  Change change = Change::To(IBV_QPS_INIT);
  change.mrc.profile.ev_profile_id = 1;
  change.mrc_mask = MRC_QP_EV_PROFILE_ID;
  EXPECT_ERRNO(change.ApplyTo(endpoint.qp.get()), ENOENT, "ev_profile_id 1");
  EXPECT_EQ(Control(host).MoveProfile(1, MRC_CTL_PROFILE_OFFLINE), 0);
  EXPECT_EQ(Control(host).MoveProfile(1, MRC_CTL_PROFILE_INIT), 0);
}

}  // namespace
}  // namespace mrc::test
