// mrc_ctl.h: what a controller does to running QPs, and hears from them.

#include <gmock/gmock.h>

#include <cstring>
#include <fstream>
#include <optional>
#include <set>
#include <sstream>
#include <utility>

#include "ctl/ctl_rig.h"

namespace mrc::test {
namespace {

using testing::ElementsAre;

class Running : public ApiTest {
 protected:
  // Hosts 0 and 1. The faults are the first's.
  void Open(const std::string& faults = "") {
    Set("MRC_FAULTS", faults);
    Set("MRC_PCAP", folder_ + "/sent.pcap");
    control_.emplace(host_a_.emplace("mrc0"));
    Set("MRC_FAULTS", "");
    Set("MRC_PCAP", "");
    host_b_.emplace("mrc1");
  }

  void Join(uint64_t ev_profile, uint64_t cc_profile = 0,
            uint8_t unused_planes = 0) {
    a_.emplace(*host_a_);
    b_.emplace(*host_b_);
    Change init = Change::To(IBV_QPS_INIT);
    init.mrc.profile = {ev_profile, cc_profile};
    init.mrc.vendor_cfg[MRC_EXT_QP_UNUSED_PLANES] = unused_planes;
    init.mrc_mask =
        MRC_QP_EV_PROFILE_ID | MRC_QP_CC_PROFILE_ID | MRC_QP_VENDOR_CFG;
    a_->peer = b_->address();
    for (const Change& change :
         {init, Change::ToRtr(a_->peer), Change::To(IBV_QPS_RTS)})
      Require(change.ApplyTo(a_->qp.get()) == 0);
    b_->Connect(a_->address());
  }

  std::vector<mrc_ext_path> Paths() const {
    std::vector<mrc_ext_path> paths(1024);
    paths.resize(mrc_ext_query_paths(control_->context, &host_b_->gid,
                                     MRC_EXT_PATHS, paths.data(), 1024));
    return paths;
  }

  // Sends verified data, and returns the paths that carried it.
  std::set<int> Send() {
    const std::vector<mrc_ext_path> before = Paths();
    for (int i = 0; i < 3; ++i) {
      a_->memory.Fill(++seed_);
      a_->PostWrite(Endpoint::kSize);
      EXPECT_EQ(AwaitCompletion(a_->cq).status, IBV_WC_SUCCESS);
      EXPECT_TRUE(b_->memory.Holds(seed_, Endpoint::kSize));
    }
    const std::vector<mrc_ext_path> after = Paths();
    std::set<int> used;
    for (size_t i = 0; i < after.size(); ++i) {
      if (after[i].tx_packets != before[i].tx_packets)
        used.insert(static_cast<int>(i));
    }
    return used;
  }
  std::set<int> PlanesUsed() {
    std::set<int> planes;
    for (const int path : Send()) planes.insert(path % 8);
    return planes;
  }

  // Closes the first host, and looks for bytes in what it sent.
  bool Captured(const std::string& digits) {
    a_.reset();
    host_a_.reset();
    std::ostringstream bytes;
    bytes << std::ifstream(folder_ + "/sent.pcap").rdbuf();
    const mrc_ctl_ev wanted = EvOf(1, digits);
    return bytes.str().find(
               std::string(wanted.val, wanted.val + digits.size() / 2)) !=
           std::string::npos;
  }

  mrc_ctl_ev_event NextEvent(mrc_cq* cq) {
    mrc_ctl_ev_event event{};
    Await([&] {
      return mrc_ctl_poll_ev_event(cq, 1, &event) == 1 || (Send(), false);
    });
    return event;
  }

  mrc_ctl_ep_req Request(uint16_t id, int plane, int t1) const {
    return {id,
            host_a_->gid,
            host_b_->gid,
            MRC_CTL_EV_FMT_MODE_SRV6,
            Srv6Ev(plane, t1),
            {}};
  }

  std::optional<Host> host_a_;
  std::optional<Host> host_b_;
  std::optional<Control> control_;
  std::optional<Endpoint> a_;
  std::optional<Endpoint> b_;
  int seed_ = 0;
};

TEST_F(Running, APortThatAnotherProcessDisablesIsDownAndEmpty) {
  Open();
  Join(0);
  ASSERT_TRUE(
      Child([](const Child&) {
        Require(Control(Host()).SetPort(4, MRC_CTL_PORT_ADMIN_DISABLED) == 0);
      }).Succeeds());
  ibv_port_attr port{};
  ASSERT_EQ(ibv_query_port(host_a_->verbs.get(), 4, &port), 0);
  EXPECT_EQ(port.state, IBV_PORT_DOWN);
  mrc_ctl_port_attr attr{MRC_CTL_PORT_ADMIN_ENABLED};
  ASSERT_EQ(
      mrc_ctl_query_port(control_->context, 4, &attr, MRC_CTL_PORT_ADMIN_STATE),
      0);
  EXPECT_EQ(attr.port_admin_state, MRC_CTL_PORT_ADMIN_DISABLED);
  EXPECT_THAT(PlanesUsed(), ElementsAre(0, 1, 2, 4, 5, 6, 7));
  ASSERT_EQ(control_->SetPort(4, MRC_CTL_PORT_ADMIN_ENABLED), 0);
  EXPECT_EQ(PlanesUsed().size(), 8U);
  EXPECT_MINUS_ONE(control_->SetPort(9, MRC_CTL_PORT_ADMIN_ENABLED), EINVAL,
                   "no port 9");
}

TEST_F(Running, AQpLeavesOutThePlanesThatItIsToldTo) {
  Open();
  Join(0, 0, 0xDB);
  EXPECT_THAT(PlanesUsed(), ElementsAre(2, 5));
  EXPECT_EQ(Paths()[0].state, MRC_EXT_PATH_DENIED);
}

TEST_F(Running, ADeniedEvIsUnusedFromTheMomentThatTheCallReturns) {
  Open();
  control_->AddAuto(5);
  Join(5);
  EXPECT_TRUE(Send().contains(59));
  mrc_ctl_ev_op_entry entry = control_->Evs(5)[59];
  entry.state = MRC_CTL_EV_DENIED;
  ASSERT_EQ(control_->EvOp(5, MRC_CTL_EV_OP_MODIFY_EV_STATE, {entry}), 0);
  const std::set<int> used = Send();
  EXPECT_FALSE(used.contains(59));
  EXPECT_EQ(used.size(), 255U);
  entry.state = MRC_CTL_EV_GOOD;
  ASSERT_EQ(control_->EvOp(5, MRC_CTL_EV_OP_MODIFY_EV_STATE, {entry}), 0);
  EXPECT_TRUE(Send().contains(59));
}

TEST_F(Running, ExplicitEvsAreExpandedOntoTheWireAndCanBeReplaced) {
  Open();
  control_->AddFormat(1, MRC_CTL_EV_FMT_MODE_SRV6, {{32}, {16}, {16}, {32}});
  // The one byte of an EV is the T1.
  control_->AddExplicit(2, 1, {EvOf(3, "07"), EvOf(3, "11")},
                        {{32, 0xFCBBBB00, 0, 0, 0},
                         {16, 0x4800, 0, 0, 0},
                         {16, 0x88FF, 0, 0, 0xFF},
                         {32, 0x4801C800, 0, 0, 0}});
  Join(2);
  EXPECT_THAT(Send(), ElementsAre(2, 10));
  ASSERT_EQ(
      control_->EvOp(2, MRC_CTL_EV_OP_REPLACE_EV,
                     {{EvOf(3, "07"), EvOf(3, "1e"), MRC_CTL_EV_GOOD, 0}}),
      0);
  Send();
  for (const std::string t1 : {"07", "11", "1e"})
    EXPECT_TRUE(Captured("fcbbbb00480088" + t1 + "4801c80000000000")) << t1;
  EXPECT_FALSE(Captured("fcbbbb004000"));
}

TEST_F(Running, NarrowFieldsAreWidenedToTheFormats) {
  Open();
  control_->AddFormat(1, MRC_CTL_EV_FMT_MODE_SRV6,
                      {{32}, {16}, {16}, {16}, {16}});
  const mrc_ctl_ev_field nibble{4, 0, 0, 0, 0xF};
  control_->AddExplicit(
      2, 1, {EvOf(1, "78ba")},
      {{32, 0x42424242, 0, 0, 0}, nibble, nibble, nibble, nibble});
  Join(2);
  a_->PostWrite(8);
  EXPECT_TRUE(Captured("4242424200070008000b000a00000000"));
}

TEST_F(Running, StructuredEvsCarryDataAlsoWhenPortsShareTheirValues) {
  Open("plane1:loss=20%@0s-50ms");
  control_->AddFormat(1, MRC_CTL_EV_FMT_MODE_STEV, {{16}, {16}});
  ASSERT_EQ(
      control_->StartProfile(2, MRC_CTL_EV_MODE_GEN, 1, 16,
                             {{16, 0x1234, 0, 0, 0}, {16, 0xD000, 6, 7, 0xF}}),
      0);
  ASSERT_EQ(control_->MoveProfile(2, MRC_CTL_PROFILE_ONLINE), 0);
  Join(2);
  Send();
  Await([&] { return Send().size() == 16; });
  EXPECT_TRUE(Captured("d007136b"));  // The two UDP ports.
}

TEST_F(Running, AnEvThatDiesAndComesBackRaisesEvents) {
  Open("plane3/t1.7:blackhole@0s-3s");
  control_->AddAuto(5);
  const Owned<mrc_comp_channel> channel = host_a_->NewChannel();
  const Owned<mrc_cq> cq = Own(mrc_ctl_create_ev_event_cq(
      control_->context, 16, nullptr, channel.get(), 0));
  ASSERT_EQ(mrc_req_notify_cq(cq.get(), 0), 0);
  Join(5);
  const mrc_ctl_ev_event bad = NextEvent(cq.get());
  const mrc_ctl_ev_op_entry entry = control_->Evs(5)[7 * 8 + 3];
  EXPECT_EQ(bad.profile_id, 5U);
  EXPECT_EQ(bad.state, MRC_CTL_EV_ASSUMED_BAD);
  EXPECT_EQ(std::memcmp(&bad.ev, &entry.ev, sizeof bad.ev), 0);
  EXPECT_EQ(entry.state, MRC_CTL_EV_ASSUMED_BAD);
  mrc_cq* notified = nullptr;
  ASSERT_EQ(mrc_get_cq_event(channel.get(), &notified, nullptr), 0);
  mrc_ack_cq_events(notified, 1);
  EXPECT_EQ(notified, cq.get());

  mrc_ctl_ev_event good{};
  Await([&] { return mrc_ctl_poll_ev_event(cq.get(), 1, &good) == 1; });
  EXPECT_EQ(good.state, MRC_CTL_EV_GOOD);
  ibv_wc wc;
  EXPECT_MINUS_ONE(mrc_poll_cq(cq.get(), 1, &wc), EINVAL, "is for EV events");
  EXPECT_EQ(mrc_ctl_poll_ev_event(a_->cq, 1, &good), -EINVAL);
}

TEST_F(Running, AFullEventCqDropsAndCountsAndAnOldCallerGetsShortEvents) {
  Open();
  control_->AddAuto(5);
  mrc_context_attr old{MRC_API_VER(1, 0, 0), 0};
  const Owned<mrc_context> old_context =
      Own(mrc_create_context(host_a_->verbs.get(), &old));
  const Owned<mrc_cq> cq = Own(
      mrc_ctl_create_ev_event_cq(old_context.get(), 2, nullptr, nullptr, 0));
  Join(5);
  // Each change of a port is an event for each of its 32 EVs.
  constexpr size_t kOldSize = 48;
  uint32_t heard_of = 0;
  for (int changes = 1; changes <= 4; ++changes) {
    ASSERT_EQ(
        control_->SetPort(1, changes % 2 == 1 ? MRC_CTL_PORT_ADMIN_DISABLED
                                              : MRC_CTL_PORT_ADMIN_ENABLED),
        0);
  }
  uint32_t raised = 4 * 32;
  uint32_t heard_at_mark = 0;
  Await([&] {
    alignas(8) char bytes[2 * sizeof(mrc_ctl_ev_event)] = {};
    const int count = mrc_ctl_poll_ev_event(
        cq.get(), 2, reinterpret_cast<mrc_ctl_ev_event*>(bytes));
    for (int i = 0; i < count; ++i) {
      mrc_ctl_ev_event event{};
      std::memcpy(&event, bytes + i * kOldSize, kOldSize);
      EXPECT_EQ(event.profile_id, 5U);
      heard_of += 1 + event.drop_count;
      if (event.ev.port == 2) return true;
    }
    // Port 2 marks the end. Its events too are dropped if earlier ones, still
    // on their way, fill the queue again.
    if (count == 0 && std::exchange(heard_at_mark, heard_of) != heard_of) {
      Require(control_->SetPort(2, raised % 64 == 0
                                       ? MRC_CTL_PORT_ADMIN_DISABLED
                                       : MRC_CTL_PORT_ADMIN_ENABLED) == 0);
      raised += 32;
    }
    return false;
  });
  EXPECT_GT(heard_of, 4U * 32);
  EXPECT_LE(heard_of, raised);
}

TEST_F(Running, ProbesAreAnsweredUnlessTheirPathIsDead) {
  Open("plane2/t1.9:blackhole,plane1:delay=100ms");
  mrc_ctl_ep_req requests[] = {Request(11, 1, 0), Request(22, 2, 9),
                               Request(33, 2, 8)};
  mrc_ctl_ep_rsp responses[3] = {};
  int count = 0;
  EXPECT_MINUS_ONE(
      mrc_ctl_ep_batch_send_wait(control_->context, 10, MRC_CTL_EP_OP_EV_PROBE,
                                 requests, 3, 1'000'000'000, responses, &count),
      ETIMEDOUT, "1 of 3");
  ASSERT_EQ(count, 2);
  EXPECT_EQ(responses[0].req_id, 33);
  EXPECT_EQ(responses[0].port, 3);
  EXPECT_EQ(responses[1].req_id, 11);
  EXPECT_GE(responses[1].rtt, 100'000'000U);

  // A late answer is not given to the next call.
  EXPECT_MINUS_ONE(
      mrc_ctl_ep_batch_send_wait(control_->context, 10, MRC_CTL_EP_OP_EV_PROBE,
                                 requests, 1, 1000, responses, &count),
      ETIMEDOUT, "");
  EXPECT_MINUS_ONE(mrc_ctl_ep_batch_send_wait(
                       control_->context, 10, MRC_CTL_EP_OP_EV_PROBE,
                       &requests[1], 1, 200'000'000, responses, &count),
                   ETIMEDOUT, "");
  EXPECT_MINUS_ONE(
      mrc_ctl_ep_batch_send_wait(control_->context, 64, MRC_CTL_EP_OP_EV_PROBE,
                                 requests, 1, 1000, responses, &count),
      EINVAL, "DSCP");
}

TEST_F(Running, APortStatusUpdateReachesThePeer) {
  Open();
  Join(0);
  mrc_ctl_ep_req request = Request(1, 0, 0);
  request.op.port_status_update.port_status = 0xFB;
  Await([&] {
    mrc_ctl_ep_rsp response{};
    int count = 0;
    Require(mrc_ctl_ep_batch_send_wait(
                control_->context, 48, MRC_CTL_EP_OP_PORT_STATUS_UPDATE,
                &request, 1, 4'000'000'000, &response, &count) == 0);
    mrc_ext_path planes[8] = {};
    mrc_ext_query_paths(host_b_->context.get(), &host_a_->gid, MRC_EXT_PLANES,
                        planes, 8);
    return planes[2].state == MRC_EXT_PATH_DOWN &&
           planes[3].state == MRC_EXT_PATH_GOOD;
  });
}

}  // namespace
}  // namespace mrc::test
