// Verbs completion queues, their channels, and asynchronous events.

#include <arpa/inet.h>
#include <fcntl.h>

#include "verbs/verbs_end.h"

namespace mrc::test {
namespace {

using VerbsCqTest = VerbsPairTest;

// Acknowledges it too.
ibv_async_event NextAsyncEvent(const Host& host) {
  Await([&] { return IsReadable(host.verbs->async_fd, 10); });
  ibv_async_event event{};
  Require(ibv_get_async_event(host.verbs.get(), &event) == 0);
  ibv_ack_async_event(&event);
  return event;
}

TEST_F(VerbsCqTest, AChannelWakesForASolicitedSendWithNoCallMade) {
  MakeNonBlocking(b_.channel->fd);
  ASSERT_EQ(ibv_req_notify_cq(b_.cq.get(), 1), 0);
  ASSERT_EQ(b_.Receive(1), 0);
  ASSERT_EQ(b_.Receive(2), 0);
  Work send = a_.Request(IBV_WR_SEND, 0);
  ASSERT_EQ(a_.Post(send), 0);
  EXPECT_EQ(b_.Next().wr_id, 1U);
  ibv_cq* cq = nullptr;
  void* context = nullptr;
  EXPECT_EQ(ibv_get_cq_event(b_.channel.get(), &cq, &context), -1);
  EXPECT_EQ(errno, EAGAIN);

  send.send_flags |= IBV_SEND_SOLICITED;
  ASSERT_EQ(a_.Post(send), 0);
  Await([&] { return IsReadable(b_.channel->fd, 10); });
  ASSERT_EQ(ibv_get_cq_event(b_.channel.get(), &cq, &context), 0);
  ibv_ack_cq_events(cq, 1);
  EXPECT_EQ(cq, b_.cq.get());
  EXPECT_EQ(context, &b_);
  EXPECT_EQ(b_.Next().wr_id, 2U);
}

TEST_F(VerbsCqTest, AnExtendedCqGivesTheStandardFields) {
  ibv_cq_init_attr_ex init{};
  init.cqe = 4;
  init.wc_flags = IBV_WC_EX_WITH_COMPLETION_TIMESTAMP;
  EXPECT_NULL(ibv_create_cq_ex(host_b_.verbs.get(), &init), EOPNOTSUPP,
              "timestamps");
  init.wc_flags = IBV_WC_STANDARD_FLAGS;
  ibv_cq_ex* cq = ibv_create_cq_ex(host_b_.verbs.get(), &init);
  ASSERT_NE(cq, nullptr);
  VerbsEnd a(host_a_);
  VerbsEnd b(host_b_);
  b.qp.reset();
  b.cq.reset(ibv_cq_ex_to_cq(cq));
  ibv_qp_init_attr attr = b.InitAttr();
  b.qp.reset(ibv_create_qp(host_b_.pd.get(), &attr));
  Connect(a, b);

  ibv_poll_cq_attr poll{};
  EXPECT_EQ(ibv_start_poll(cq, &poll), ENOENT);
  ASSERT_EQ(b.Receive(8, {b.Slice(64)}), 0);
  ASSERT_EQ(a.Post(a.Request(IBV_WR_SEND_WITH_IMM, 48, 9)), 0);
  Await([&] { return ibv_start_poll(cq, &poll) == 0; });
  EXPECT_EQ(cq->wr_id, 8U);
  EXPECT_EQ(cq->status, IBV_WC_SUCCESS);
  EXPECT_EQ(ibv_wc_read_opcode(cq), IBV_WC_RECV);
  EXPECT_EQ(ibv_wc_read_byte_len(cq), 48U);
  EXPECT_EQ(ntohl(ibv_wc_read_imm_data(cq)), 9U);
  EXPECT_EQ(ibv_wc_read_qp_num(cq), b.qp->qp_num);
  EXPECT_EQ(ibv_next_poll(cq), ENOENT);
  ibv_end_poll(cq);
}

TEST_F(VerbsCqTest, ABadKeyRaisesAnEventThatNamesTheQp) {
  a_.peer.rkey ^= 1;
  ASSERT_EQ(a_.Post(a_.Request(IBV_WR_RDMA_WRITE, 8)), 0);
  EXPECT_EQ(a_.Next().status, IBV_WC_REM_ACCESS_ERR);
  const ibv_async_event event = NextAsyncEvent(host_b_);
  EXPECT_EQ(event.event_type, IBV_EVENT_QP_ACCESS_ERR);
  EXPECT_EQ(event.element.qp, b_.qp.get());
}

TEST_F(VerbsCqTest, AnOverflowRaisesAnEventThatNamesTheCq) {
  VerbsEnd a(host_a_, 1);
  VerbsEnd b(host_b_);
  Connect(a, b);
  ASSERT_EQ(a.cq->cqe, 16) << "more is granted than the 1 that was asked for";
  // The send queue is no deeper than the CQ.
  for (int i = 0; i <= a.cq->cqe; ++i) {
    Await([&] { return a.Post(a.Request(IBV_WR_RDMA_WRITE, 8)) == 0; });
  }
  const ibv_async_event event = NextAsyncEvent(host_a_);
  EXPECT_EQ(event.event_type, IBV_EVENT_CQ_ERR);
  EXPECT_EQ(event.element.cq, a.cq.get());
  std::vector<ibv_wc> held(a.cq->cqe + 1);
  EXPECT_EQ(ibv_poll_cq(a.cq.get(), a.cq->cqe + 1, held.data()), a.cq->cqe);
}

TEST_F(VerbsCqTest, ClosingADeviceTakesItsIdleCqsAndChannelsWithIt) {
  ibv_context* verbs = OpenDevice("mrc0");
  ibv_comp_channel* channel = ibv_create_comp_channel(verbs);
  ASSERT_NE(ibv_create_cq(verbs, 1, nullptr, channel, 0), nullptr);
  const int fd = channel->fd;
  EXPECT_EQ(ibv_close_device(verbs), 0);
  EXPECT_EQ(fcntl(fd, F_GETFD), -1);
}

}  // namespace
}  // namespace mrc::test
