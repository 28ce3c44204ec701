// The requester sends the middle of a message in runs. A run must stop wherever
// single packets would have, and leave the same packets.

#include <optional>
#include <vector>

#include "engine/scripted_peer.h"

namespace mrc::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

class Runs : public RequesterTest {
 protected:
  // An unsignalled message asks for no SACK of its own.
  void PostQuietly(Endpoint& end, const std::vector<Sge>& source) {
    ASSERT_EQ(end.Post({.source = source}), PostResult::kOk);
  }

  static std::vector<int> IndexesWithAr(std::vector<Sent> packets) {
    std::erase_if(packets,
                  [](const Sent& one) { return !one.bth.ack_request; });
    return Indexes(packets);
  }
};
MRC_IN_BOTH_MODES(Runs);

TEST_P(Runs, GiveEachPacketItsOwnPartOfTheMessage) {
  constexpr uint32_t kSize = 99 * kMtu + 5;
  for (const uint32_t first_part : {kSize, 40 * kMtu, 40 * kMtu + 1}) {
    SCOPED_TRACE(first_part);
    Start();
    buffer_->Randomize(1);
    Write(0, 1);
    TakeWrites();
    const Sge source[] = {buffer_->Slice(3, first_part),
                          buffer_->Slice(3 + first_part, kSize - first_part)};
    end_->Post({.source = source,
                .remote_address = 0xFFFFF001,
                .rkey = 0xABCD,
                .with_immediate = true,
                .solicited = true});
    Settle();

    const std::vector<Sent> sent = TakeWrites();
    ASSERT_EQ(sent.size(), 100U);
    for (uint64_t i = 0; i < 100; ++i) {
      SCOPED_TRACE(i);
      const Sent& one = sent[i];
      const bool last = i == 99;
      EXPECT_EQ(one.bth.psn, kFirst + static_cast<int>(i + 1));
      EXPECT_EQ(one.bth.opcode, wire::WriteOpcode(i == 0, last, true));
      EXPECT_EQ(one.bth.solicited, last);
      EXPECT_EQ(one.bth.ack_request, last);
      EXPECT_EQ(one.traffic_class.byte, sent[0].traffic_class.byte);
      EXPECT_EQ(one.write.msn, 2);
      EXPECT_EQ(one.write.rqmsn, 2);
      EXPECT_EQ(one.write.address, 0xFFFFF001 + i * kMtu);
      EXPECT_EQ(one.write.rkey, 0xABCDU);
      EXPECT_EQ(one.write.message_size, kSize);
      EXPECT_EQ(one.data, buffer_->Read(3 + i * kMtu, last ? 5 : kMtu));
    }
    EXPECT_EQ(end_->count(QpCounter::kPacketsSent), 101U);
    EXPECT_EQ(end_->count(QpCounter::kBytesSent), kSize);
  }
}

TEST_P(Runs, StopAtTheRespondersWindowWithArHoweverFarItOpens) {
  setup_.send.mpr = 1;
  Start();
  PostQuietly(*end_, {buffer_->Slice(0, 1000 * kMtu)});
  Settle();
  EXPECT_THAT(IndexesWithAr(TakeWrites()), ElementsAre(127));
  int arrived = 0;
  for (const int step : {1, 2, 3, 4, 31, 32, 33, 34, 35, 64}) {
    arrived += step;
    Feed(SackOf(0, arrived - 1));
    const std::vector<Sent> sent = TakeWrites();
    EXPECT_EQ(std::ssize(sent), step);
    EXPECT_THAT(IndexesWithAr(sent), ElementsAre(arrived + 127));
  }
}

// A message with two scatter entries is sent a packet at a time.
TEST_P(Runs, StopAtTheCongestionWindowWithArWhereSinglePacketsDo) {
  setup_.connect.mtu = 4096;
  config_.latency = 20us;
  const auto count_sent = [&](uint32_t first_part) {
    Start();
    const auto rest = static_cast<uint32_t>(buffer_->size() - first_part);
    for (int i = 0; i < 8; ++i) {
      PostQuietly(*end_, {buffer_->Slice(0, first_part),
                          buffer_->Slice(first_part, rest)});
    }
    sim_->RunFor(200us);
    std::vector<Sent> sent = TakeWrites();
    std::erase_if(sent, [](const Sent& one) { return one.bth.retransmit; });
    EXPECT_THAT(IndexesWithAr(sent), ElementsAre(std::ssize(sent) - 1));
    return sent.size();
  };
  for (const int gbps : {11, 12, 13, 14, 15}) {
    config_.port_rate = Rate::Gbps(gbps);
    const size_t singly = count_sent(1);
    EXPECT_LT(singly, 8 * 64U);
    EXPECT_EQ(count_sent(0), singly) << "at " << gbps << " Gb/s";
  }
}

TEST_P(Runs, EndWithArWhenAnotherQpTakesItsTurn) {
  Start();
  Endpoint other(*sim_, 0, setup_);
  other.ConnectTo(sim_->host(1).address(), Qpn(0x012346), kFirst);
  PostQuietly(*end_, {buffer_->Slice(0, 40 * kMtu)});
  PostQuietly(other, {buffer_->Slice(0, 40 * kMtu)});
  Settle();
  std::vector<Sent> sent = TakeWrites();
  std::erase_if(sent,
                [](const Sent& one) { return one.bth.dest_qpn != kPeerQpn; });
  EXPECT_THAT(IndexesWithAr(sent), ElementsAre(31, 39));
}

TEST_P(Runs, ReadNothingMoreOfARegionThatIsRemovedInMidMessage) {
  setup_.send.mpr = 1;
  Start();
  std::optional<Buffer> source(std::in_place, sim_->host(0), 200 * kMtu);
  end_->Write(source->Slice(0, 200 * kMtu), 0, 1);
  Settle();
  ASSERT_EQ(TakeWrites().size(), 128U);
  source.reset();
  Feed(SackOf(0, 19));
  EXPECT_THAT(TakeWrites(), IsEmpty());
  EXPECT_THAT(Statuses(end_->sends), ElementsAre(WorkStatus::kLocalProtection));
}

// Or the link would seem to have released the last packets before it has.
TEST_P(Runs, CountEveryPacketThatGoesWithoutACopy) {
  Start();
  const Buffer source(sim_->host(0), 70 * kMtu, {.zero_copy = true});
  end_->Write(source.Slice(0, 70 * kMtu), 0, 1);
  Settle();
  EXPECT_EQ(end_->engine().TakeFence().externals, 70U);
}

}  // namespace
}  // namespace mrc::test
