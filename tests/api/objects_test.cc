// Making and destroying objects, and each function's way of reporting failure.

#include <array>
#include <thread>

#include "api/rig.h"

namespace mrc::test {
namespace {

class ObjectsTest : public ApiTest {
 protected:
  Host host_;
  ibv_context* const verbs_ = host_.verbs.get();
  mrc_context* const context_ = host_.context.get();
};

TEST_F(ObjectsTest, ReportsTheDevicesLimits) {
  mrc_device_attr attr{};
  int supported = 0;
  ASSERT_EQ(mrc_query_device(verbs_, &attr, &supported), 0);
  EXPECT_EQ(supported, 1);
  EXPECT_EQ(attr.mrc_protocol_version, MRC_PROTOCOL_VERSION_1);
  EXPECT_EQ(attr.wimm_attr.max_wimm, 1024);
  EXPECT_EQ(attr.mpr_attr.max_mpr, 32);
  attr = {};
  ASSERT_EQ(mrc_query_device_ex(verbs_, context_, &attr, &supported), 0);
  EXPECT_EQ(attr.cap, 7U);
  const Host other;
  EXPECT_MINUS_ONE(
      mrc_query_device_ex(verbs_, other.context.get(), &attr, &supported),
      EINVAL, "another");
}

TEST_F(ObjectsTest, ServesEveryVersionUpToItsOwn) {
  for (const uint32_t version :
       {0U, uint32_t{MRC_API_VER(1, 0, 0)}, uint32_t{MRC_API_CURRENT_VERSION},
        MRC_API_VER_LATEST}) {
    mrc_context_attr attr{version, 0};
    EXPECT_NO_THROW(Own(mrc_create_context(verbs_, &attr))) << version;
  }
  mrc_context_attr future{MRC_API_VER(1, 2, 3), 0};
  EXPECT_NULL(mrc_create_context(verbs_, &future), EOPNOTSUPP, "is 1.2.3");
  future = {0, MRC_API_VER(2, 0, 0)};
  EXPECT_NULL(mrc_create_context(verbs_, &future), EOPNOTSUPP, "vendor");

  uint32_t current = 0;
  mrc_query_version(&current, nullptr, nullptr, nullptr);
  EXPECT_EQ(current, uint32_t{MRC_API_CURRENT_VERSION});
}

TEST_F(ObjectsTest, CreatorsReturnNullForANullArgument) {
  mrc_qp_init_attr qp{};
  mrc_qp_hint_init_attr hint{};
  EXPECT_NULL(mrc_create_context(nullptr, nullptr), EINVAL, "verbs is NULL");
  EXPECT_NULL(mrc_create_cq(nullptr, 1, nullptr, nullptr, 0), EINVAL,
              "mrc_create_cq: context is NULL");
  EXPECT_NULL(mrc_create_qp(nullptr, &qp), EINVAL, "context is NULL");
  EXPECT_NULL(mrc_create_qp(context_, nullptr), EINVAL, "init_attr is NULL");
  EXPECT_NULL(mrc_create_qp(context_, &qp), EINVAL, "must all be set");
  EXPECT_NULL(mrc_create_qp_hint(nullptr, &hint), EINVAL, "context is NULL");
  EXPECT_NULL(mrc_create_qp_hint(context_, nullptr), EINVAL, "init_attr");
}

TEST_F(ObjectsTest, SomeCallsReturnMinusOneForANullArgument) {
  const Endpoint end(host_);
  const auto channel = host_.NewChannel();
  const auto hint = host_.NewHint();
  mrc_device_attr attr{};
  mrc_qp_hint_attr advice{};
  mrc_async_event event{};
  ibv_recv_wr receive{};
  ibv_recv_wr* bad = nullptr;
  ibv_wc wc{};
  mrc_cq* cq = nullptr;
  uint32_t qpn = 0;
  int out = 0;
  EXPECT_MINUS_ONE(mrc_query_device(nullptr, &attr, &out), EINVAL, "verbs");
  EXPECT_MINUS_ONE(mrc_query_device(verbs_, nullptr, &out), EINVAL, "attr");
  EXPECT_MINUS_ONE(mrc_query_device_ex(verbs_, context_, &attr, nullptr),
                   EINVAL, "supported");
  EXPECT_MINUS_ONE(mrc_destroy_context(nullptr), EINVAL, "destroy_context");
  EXPECT_MINUS_ONE(mrc_get_comp_channel_fd(nullptr, &out), EINVAL, "channel");
  EXPECT_MINUS_ONE(mrc_get_comp_channel_fd(channel.get(), nullptr), EINVAL,
                   "fd is NULL");
  EXPECT_MINUS_ONE(mrc_get_qpn(nullptr, &qpn), EINVAL, "qp is NULL");
  EXPECT_MINUS_ONE(mrc_get_qpn(end.qp.get(), nullptr), EINVAL, "qpn is NULL");
  EXPECT_MINUS_ONE(mrc_query_qp_hint(nullptr, &advice, 0), EINVAL, "hint is");
  EXPECT_MINUS_ONE(mrc_query_qp_hint(hint.get(), nullptr, 1), EINVAL, "attr");
  EXPECT_MINUS_ONE(mrc_modify_qp_hint(nullptr, &advice, 0), EINVAL, "hint is");
  EXPECT_MINUS_ONE(mrc_modify_qp_hint(hint.get(), nullptr, 1), EINVAL, "attr");
  EXPECT_MINUS_ONE(mrc_destroy_qp_hint(nullptr), EINVAL, "destroy_qp_hint");
  EXPECT_MINUS_ONE(mrc_poll_cq(nullptr, 1, &wc), EINVAL, "cq is NULL");
  EXPECT_MINUS_ONE(mrc_poll_cq(end.cq, 1, nullptr), EINVAL, "wc is NULL");
  EXPECT_MINUS_ONE(mrc_poll_cq(end.cq, -1, &wc), EINVAL, "negative");
  EXPECT_MINUS_ONE(mrc_get_cq_event(nullptr, &cq, nullptr), EINVAL, "channel");
  EXPECT_MINUS_ONE(mrc_get_cq_event(channel.get(), nullptr, nullptr), EINVAL,
                   "cq is NULL");
  EXPECT_MINUS_ONE(mrc_get_async_event(nullptr, &event), EINVAL, "context");
  EXPECT_MINUS_ONE(mrc_get_async_event(context_, nullptr), EINVAL, "event is");
  EXPECT_MINUS_ONE(mrc_post_recv(nullptr, &receive, &bad), EINVAL, "qp is");
  EXPECT_EQ(bad, &receive);
}

TEST_F(ObjectsTest, OtherCallsReturnTheErrnoValueForANullArgument) {
  const Endpoint end(host_);
  mrc_qp* qp = end.qp.get();
  mrc_comp_channel* channel = nullptr;
  ibv_send_wr send{};
  ibv_send_wr* bad = nullptr;
  EXPECT_ERRNO(mrc_modify_qp(nullptr, nullptr, 0, nullptr, 0), EINVAL, "qp is");
  EXPECT_ERRNO(mrc_modify_qp(qp, nullptr, 1, nullptr, 0), EINVAL, "verbs_attr");
  EXPECT_ERRNO(mrc_modify_qp(qp, nullptr, 0, nullptr, 1), EINVAL, "mrc_attr");
  EXPECT_ERRNO(mrc_query_qp(nullptr, nullptr, 0, nullptr, 0, nullptr), EINVAL,
               "qp is NULL");
  EXPECT_ERRNO(mrc_query_qp(qp, nullptr, 1, nullptr, 0, nullptr), EINVAL,
               "verbs_attr");
  EXPECT_ERRNO(mrc_destroy_qp(nullptr), EINVAL, "mrc_destroy_qp");
  EXPECT_ERRNO(mrc_destroy_cq(nullptr), EINVAL, "mrc_destroy_cq");
  EXPECT_ERRNO(mrc_req_notify_cq(nullptr, 0), EINVAL, "cq is NULL");
  EXPECT_ERRNO(mrc_create_comp_channel(nullptr, &channel), EINVAL, "context");
  EXPECT_ERRNO(mrc_create_comp_channel(context_, nullptr), EINVAL, "channel");
  EXPECT_ERRNO(mrc_destroy_comp_channel(nullptr), EINVAL, "destroy_comp");
  EXPECT_ERRNO(mrc_post_send(nullptr, &send, &bad), EINVAL, "qp is NULL");
  EXPECT_EQ(bad, &send);

  mrc_ack_async_event(nullptr);
  mrc_ack_cq_events(nullptr, 1);
  EXPECT_STREQ(mrc_ext_last_error(), "mrc_ack_cq_events: cq is NULL");
}

TEST_F(ObjectsTest, RefusesABadCq) {
  const Host other;
  const auto foreign = other.NewChannel();
  const auto create = [&](int entries, mrc_comp_channel* channel, int vector) {
    return mrc_create_cq(context_, entries, nullptr, channel, vector);
  };
  EXPECT_NULL(create(0, nullptr, 0), EINVAL, "cqe is 0");
  EXPECT_NULL(create(INT32_MAX, nullptr, 0), EINVAL, "1 to 4194304");
  EXPECT_NULL(create(1, nullptr, 1), EINVAL, "comp_vector");
  EXPECT_NULL(create(1, foreign.get(), 0), EINVAL, "another context");
}

TEST_F(ObjectsTest, GrantsQueuesUpToTheLimitsThatItReports) {
  ibv_device_attr device{};
  ASSERT_EQ(ibv_query_device(verbs_, &device), 0);
  const auto cq = host_.NewCq();
  for (const auto& [field, most] :
       {std::pair{&ibv_qp_cap::max_send_wr, device.max_qp_wr},
        {&ibv_qp_cap::max_recv_wr, device.max_qp_wr},
        {&ibv_qp_cap::max_send_sge, device.max_sge},
        {&ibv_qp_cap::max_recv_sge, device.max_sge},
        {&ibv_qp_cap::max_inline_data, 1024}}) {
    mrc_qp_init_attr attr = host_.QpInitAttr(cq.get());
    attr.cap.*field = most;
    EXPECT_NO_THROW(Own(mrc_create_qp(context_, &attr)));
    attr.cap.*field = most + 1;
    EXPECT_NULL(mrc_create_qp(context_, &attr), EINVAL, "it must be 0 to");
  }
  mrc_qp_init_attr attr = host_.QpInitAttr(cq.get());
  attr.cap = {};
  EXPECT_NO_THROW(Own(mrc_create_qp(context_, &attr)));
  EXPECT_EQ(attr.cap.max_send_wr, 1U);
}

TEST_F(ObjectsTest, RefusesAQpOfMixedOwners) {
  const Host other("mrc1");
  const auto cq = host_.NewCq();
  mrc_qp_init_attr attr = other.QpInitAttr(cq.get());
  EXPECT_NULL(mrc_create_qp(context_, &attr), EINVAL, "another device");
  EXPECT_NULL(mrc_create_qp(other.context.get(), &attr), EINVAL,
              "another context");
}

TEST_F(ObjectsTest, WhatIsInUseCannotBeDestroyed) {
  const auto channel = host_.NewChannel();
  const auto cq = host_.NewCq(1, channel.get());
  const auto hint = host_.NewHint();
  Endpoint end(host_, cq.get());
  Change init = Change::To(IBV_QPS_INIT);
  init.mrc.qp_hint = hint.get();
  init.mrc_mask = MRC_QP_HINT;
  ASSERT_EQ(init.ApplyTo(end.qp.get()), 0);

  EXPECT_MINUS_ONE(mrc_destroy_qp_hint(hint.get()), EBUSY, "QPs");
  EXPECT_ERRNO(mrc_destroy_cq(cq.get()), EBUSY, "QPs");
  EXPECT_ERRNO(mrc_destroy_comp_channel(channel.get()), EBUSY, "CQs");
  EXPECT_MINUS_ONE(mrc_destroy_context(context_), EBUSY, "CQs");
  EXPECT_MINUS_ONE(ibv_close_device(verbs_), EBUSY, "MRC contexts");
  end.mr.reset();
  EXPECT_ERRNO(ibv_dealloc_pd(host_.pd.get()), EBUSY, "QPs, regions");
}

TEST_F(ObjectsTest, ResettingAQpFreesItsHint) {
  const Endpoint end(host_);
  auto hint = host_.NewHint();
  Change init = Change::To(IBV_QPS_INIT);
  init.mrc.qp_hint = hint.get();
  init.mrc_mask = MRC_QP_HINT;
  ASSERT_EQ(init.ApplyTo(end.qp.get()), 0);
  ASSERT_EQ(Change::To(IBV_QPS_RESET).ApplyTo(end.qp.get()), 0);
  EXPECT_EQ(mrc_destroy_qp_hint(hint.release()), 0);

  const Host other;
  const auto foreign = other.NewHint();
  init.mrc.qp_hint = foreign.get();
  EXPECT_ERRNO(init.ApplyTo(end.qp.get()), EINVAL, "another context");
}

TEST_F(ObjectsTest, AHintChangesOnlyWhereTheMaskSays) {
  mrc_qp_hint_init_attr init{{1, 2, 3, {4}}};
  const auto hint = Own(mrc_create_qp_hint(context_, &init));
  mrc_qp_hint_attr attr{-1, 20, 30, {40}};
  ASSERT_EQ(mrc_modify_qp_hint(hint.get(), &attr, MRC_QP_HINT_NUM_SEND_PEERS),
            0);
  EXPECT_MINUS_ONE(mrc_modify_qp_hint(hint.get(), &attr, 7), EINVAL,
                   "negative");
  EXPECT_MINUS_ONE(mrc_modify_qp_hint(hint.get(), &attr, 8), EINVAL, "0x8");
  ASSERT_EQ(mrc_query_qp_hint(hint.get(), &attr, 7 | MRC_QP_HINT_VENDOR_CFG),
            0);
  EXPECT_EQ(attr.num_qps_per_peer, 1);
  EXPECT_EQ(attr.num_send_peers, 20);
  EXPECT_EQ(attr.num_remote_recv_peers, 3);
  EXPECT_EQ(attr.vendor_cfg[0], 4);
}

TEST_F(ObjectsTest, EachThreadHasItsOwnLastError) {
  EXPECT_ERRNO(mrc_destroy_qp(nullptr), EINVAL, "mrc_destroy_qp");
  std::thread([] {
    EXPECT_STREQ(mrc_ext_last_error(), "");
    EXPECT_ERRNO(mrc_destroy_cq(nullptr), EINVAL, "mrc_destroy_cq");
  }).join();
  EXPECT_STREQ(mrc_ext_last_error(), "mrc_destroy_qp: the object is NULL");
}

TEST_F(ApiTest, AFailureIsPrintedOnlyOnRequest) {
  const auto printed = [](const char* level) {
    Set("MRC_LOG", level);
    testing::internal::CaptureStderr();
    mrc_destroy_qp(nullptr);
    return testing::internal::GetCapturedStderr();
  };
  EXPECT_NE(printed("error").find("error: mrc_destroy_qp"), std::string::npos);
  EXPECT_EQ(printed(""), "");
}

}  // namespace
}  // namespace mrc::test
