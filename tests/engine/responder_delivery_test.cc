// Completions, ACKs and NAKs at the responder.

#include "engine/scripted_peer.h"

namespace mrc::test {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using wire::Syndrome;

class Delivery : public ResponderTest {
 protected:
  std::vector<Sent> TakeNaks() {
    std::vector<Sent> naks = Take(Opcode::kAck);
    std::erase_if(naks, [](const Sent& one) { return one.aeth.is_ack(); });
    return naks;
  }
  void ExpectFatal(int index, Syndrome syndrome, QpEvent event) {
    const std::vector<Sent> naks = TakeNaks();
    ASSERT_THAT(Indexes(naks), ElementsAre(index));
    EXPECT_EQ(naks[0].aeth.syndrome, syndrome);
    EXPECT_EQ(naks[0].aeth.msn, Msn(index));
    EXPECT_EQ(end_->qp().state(), QpState::kError);
    EXPECT_THAT(end_->qp().error(),
                HasSubstr(sim_->host(1).address().ToString()));
    EXPECT_THAT(end_->events, ElementsAre(event));
  }
  // Sends a fresh QP its first packet, as `spoil` leaves it.
  void ExpectRefused(Syndrome syndrome,
                     const std::function<void(wire::Packet&)>& spoil) {
    Start();
    end_->PostReceives(1);
    wire::Packet packet = Data(0);
    spoil(packet);
    Feed(packet);
    ExpectFatal(0, syndrome,
                syndrome == Syndrome::kRemoteAccess ? QpEvent::kAccessError
                                                    : QpEvent::kInvalidRequest);
    EXPECT_THAT(Statuses(end_->receives), ElementsAre(WorkStatus::kFlushed));
    EXPECT_TRUE(buffer_->blank());
  }
};
MRC_IN_BOTH_MODES(Delivery);

TEST_P(Delivery, AnAckCarriesThePsnAndCountsMessages) {
  Start();
  Feed(Data(0, Opcode::kWriteFirst));
  Feed(Ar(1, Opcode::kWriteMiddle));
  Sent ack = TakeOne(Opcode::kAck);
  EXPECT_EQ(ack.bth.psn, kFirst + 1);
  EXPECT_EQ(ack.aeth.msn, Msn(0));
  Feed(Ar(2, Opcode::kWriteLast));
  ack = TakeOne(Opcode::kAck);
  EXPECT_EQ(ack.bth.dest_qpn, kPeerQpn);
  EXPECT_EQ(ack.bth.psn, kFirst + 2);
  EXPECT_EQ(ack.aeth.syndrome, Syndrome::kAck);
  EXPECT_EQ(ack.aeth.msn, Msn(1));
  EXPECT_EQ(ack.traffic_class.dscp(), wire::DscpMap{}.control);
}

TEST_P(Delivery, ImmediatesWaitForAllEarlierPacketsAndCompleteInOrder) {
  Start();
  end_->PostReceives(3);
  wire::Packet solicited = Data(3, Opcode::kWriteOnlyImm);
  solicited.bth.solicited = true;
  Feed(solicited);
  Feed(Data(2, Opcode::kWriteLastImm));
  Feed(Data(0, Opcode::kWriteFirst));
  EXPECT_THAT(end_->receives, IsEmpty());
  Feed(Data(1, Opcode::kWriteMiddle));
  using testing::FieldsAre;
  const Qpn qpn = end_->qp().qpn();
  EXPECT_THAT(
      end_->receives,
      ElementsAre(FieldsAre(0, qpn, 3 * kMtu, 1002, WorkStatus::kSuccess, true,
                            false, Operation::kWrite, Qpn(), false),
                  FieldsAre(1, qpn, kMtu, 1003, WorkStatus::kSuccess, true,
                            true, Operation::kWrite, Qpn(), false)));
}

TEST_P(Delivery, ALastPacketMayEndAtTheEndOfTheRegion) {
  Start();
  Feed(Data(1023, Opcode::kWriteLast));
  EXPECT_TRUE(Placed(1023));
}

TEST_P(Delivery, RefusesABadKeyOrRange) {
  ExpectRefused(Syndrome::kRemoteAccess,
                [](wire::Packet& p) { p.write.rkey += 1; });
  ExpectRefused(Syndrome::kRemoteAccess,
                [](wire::Packet& p) { p.write.address -= 1; });
  ExpectRefused(Syndrome::kRemoteAccess,
                [](wire::Packet& p) { p.write.address += 1023 * kMtu + 1; });
  ExpectRefused(Syndrome::kRemoteAccess,
                [](wire::Packet& p) { p.write.address = UINT64_MAX - 8; });
}

TEST_P(Delivery, RefusesAWriteWithoutPermission) {
  for (const Region flags :
       {Region{}, Region{.domain = 1, .remote_write = true}}) {
    std::optional<Buffer> other;
    ExpectRefused(Syndrome::kRemoteAccess, [&](wire::Packet& p) {
      p.write.rkey = other.emplace(sim_->host(0), kMtu, flags).key();
    });
    EXPECT_TRUE(other->blank());
  }
  ExpectRefused(Syndrome::kRemoteAccess,
                [&](wire::Packet&) { end_->qp().AllowRemoteWrite(false); });
}

TEST_P(Delivery, RefusesALengthThatDoesNotFitTheOpcodeOrTheMessage) {
  const struct {
    Opcode opcode;
    uint32_t payload, message;
  } cases[] = {{Opcode::kWriteFirst, kMtu - 4, 3 * kMtu},
               {Opcode::kWriteFirst, 2 * kMtu, 4 * kMtu},
               {Opcode::kWriteFirst, kMtu, kMtu - 1},
               {Opcode::kWriteMiddle, kMtu - 1, 3 * kMtu},
               {Opcode::kWriteLast, 0, 2 * kMtu},
               {Opcode::kWriteLast, kMtu + 1, 2 * kMtu + 1},
               {Opcode::kWriteLast, 8, 4},
               {Opcode::kWriteOnly, kMtu + 1, kMtu + 1},
               {Opcode::kWriteOnly, 8, 9},
               {Opcode::kWriteOnly, 8, 7},
               {Opcode::kWriteFirst, kMtu, wire::kMaxMessageSize + 1}};
  for (const auto& one : cases) {
    SCOPED_TRACE(&one - cases);
    ExpectRefused(Syndrome::kInvalidRequest, [&](wire::Packet& p) {
      p.bth.opcode = one.opcode;
      p.payload_size = one.payload;
      p.write.message_size = one.message;
    });
  }
}

TEST_P(Delivery, RefusesSendsReadsAndAtomics) {
  for (const uint8_t opcode : {0xC4, 0xCC, 0xD3}) {
    ExpectRefused(Syndrome::kInvalidRequest,
                  [&](wire::Packet& p) { p.bth.opcode = Opcode{opcode}; });
  }
}

TEST_P(Delivery, AnImmediateWithNoReceivePostedIsARemoteOperationError) {
  Start();
  Feed(Data(0));
  Feed(Data(1, Opcode::kWriteOnlyImm));
  ExpectFatal(1, Syndrome::kRemoteOperation, QpEvent::kFatal);
}

TEST_P(Delivery, MoreImmediatesThanAdvertisedAreAnInvalidRequest) {
  setup_.connect.max_immediates = 2;
  Start();
  end_->PostReceives(4);
  for (const int index : {1, 2, 3}) Feed(Data(index, Opcode::kWriteOnlyImm));
  Feed(Data(0));
  ExpectFatal(3, Syndrome::kInvalidRequest, QpEvent::kInvalidRequest);
}

TEST_P(Delivery, ABadRequestAheadOfAHoleIsNakedOnceTheHoleCloses) {
  Start();
  end_->PostReceives(2);
  wire::Packet bad = Ar(2);
  bad.write.rkey += 1;
  Feed(bad);
  Feed(Data(3, Opcode::kWriteOnlyImm));
  Feed(Data(1, Opcode::kWriteOnlyImm));
  EXPECT_THAT(TakeNaks(), IsEmpty());
  Feed(Data(0));
  ExpectFatal(2, Syndrome::kRemoteAccess, QpEvent::kAccessError);
  EXPECT_TRUE(Placed(0) && Placed(1));
  EXPECT_THAT(Statuses(end_->receives),
              ElementsAre(WorkStatus::kSuccess, WorkStatus::kFlushed));
}

TEST_P(Delivery, ACompletionQueueThatOverflowsFailsTheQp) {
  setup_.cq_size = 2;
  Start();
  end_->PostReceives(8);
  for (int index = 7; index >= 0; --index)
    Feed(Data(index, Opcode::kWriteOnlyImm));
  EXPECT_EQ(end_->qp().state(), QpState::kError);
  EXPECT_THAT(end_->events, ElementsAre(QpEvent::kFatal));
}

TEST_P(Delivery, AFailedOrResetOrDestroyedQpPlacesAndCompletesNothing) {
  const std::function<void()> endings[] = {
      [&] { end_->engine().qps().Fail(end_->qp()); },
      [&] { end_->engine().qps().Reset(end_->qp()); },
      [&] { end_->Destroy(); }};
  for (const auto& end : endings) {
    Start();
    end_->PostReceives(1);
    const wire::Packet late = Ar(0, Opcode::kWriteOnlyImm);
    end();
    Feed(late);
    EXPECT_TRUE(buffer_->blank());
    EXPECT_THAT(Statuses(end_->receives), Each(WorkStatus::kFlushed));
    EXPECT_EQ(TakeReplyCount(), 0U);
  }
}

// The engine remembers the last QP and the last region that it looked up.
TEST_P(Delivery, AQpThatIsDestroyedBetweenTwoPacketsTakesOnlyTheFirst) {
  Start();
  const wire::Packet late = Ar(1);
  Feed(Ar(0));
  end_->Destroy();
  Feed(late);
  EXPECT_TRUE(Placed(0));
  EXPECT_FALSE(Placed(1));
  EXPECT_EQ(Count(EngineCounter::kUnknownQp), 1U);
}

TEST_P(Delivery, ARegionOutlastsTheAdditionOfOthersButNotItsRemoval) {
  Start();
  Feed(Ar(0));
  for (int i = 0; i < 100; ++i) sim_->host(0).Register({});
  Feed(Ar(1));
  sim_->host(0).Deregister(buffer_->key());
  Feed(Ar(2));
  EXPECT_TRUE(Placed(1));
  EXPECT_FALSE(Placed(2));
  EXPECT_EQ(end_->qp().state(), QpState::kError);
}

TEST_P(Delivery, CountsAndDropsFramesThatAreNotForTheQp) {
  Start();
  Feed(Ar(0), {.from_host = 2});
  Feed(Ar(0), {.to_host = 2});
  EXPECT_EQ(Count(EngineCounter::kWrongAddress), 2U);

  wire::Packet packet = Ar(0);
  packet.bth.pkey = 0x1234;
  Feed(packet);
  EXPECT_EQ(Count(EngineCounter::kWrongPkey), 1U);
  packet = Ar(0);
  packet.bth.dest_qpn = Qpn(packet.bth.dest_qpn.value() ^ 1);
  Feed(packet);
  EXPECT_EQ(Count(EngineCounter::kUnknownQp), 1U);

  const auto feed_changed = [&](size_t at, uint16_t value) {
    Bytes bytes = BytesOf(Frame(Ar(0)));
    wire::Store16(&bytes[at], value);
    Queue(bytes);
    Settle();
  };
  feed_changed(12, 0x0806);  // ARP
  feed_changed(12, 0x88CC);  // LLDP
  feed_changed(56, 53);      // DNS
  EXPECT_EQ(Count(EngineCounter::kNotMrc), 3U);
  feed_changed(18, 2000);  // The IP length.
  EXPECT_EQ(Count(EngineCounter::kMalformed), 1U);
  feed_changed(200, 0);
  EXPECT_EQ(Count(EngineCounter::kBadIcrc), 1U);

  EXPECT_TRUE(buffer_->blank());
  EXPECT_EQ(TakeReplyCount(), 0U);
  Feed(Data(0));
  EXPECT_TRUE(Placed(0));
}

// The peer knows the QP and the PSNs, and fills every other field at random.
TEST_P(Delivery, RandomPacketsFromThePeerWriteNothingOutsideTheRegion) {
  constexpr Opcode kOpcodes[] = {Opcode::kSack,         Opcode::kSack,
                                 Opcode::kNack,         Opcode::kAck,
                                 Opcode::kProbe,        Opcode::kWriteOnly,
                                 Opcode::kWriteOnlyImm, Opcode::kWriteLast};
  Random random(1);
  for (int round = 0; round < 60; ++round) {
    setup_.queues.ordered_placement = round % 2 == 0;
    setup_.connect.dynamic_mpr = round % 3 == 0;
    Start();
    end_->PostReceives(100);
    for (int i = 0; i < 20; ++i) end_->Write(buffer_->Slice(0, 5 * kMtu), 0, 1);
    for (int i = 0; i < 200; ++i) {
      const int index = static_cast<int>(random.Below(130)) - 10;
      wire::Packet packet =
          Data(index, kOpcodes[random.Below(std::size(kOpcodes))]);
      const Bytes noise = RandomBytes(wire::Sack::kSize, random.Next());
      packet.sack = wire::Sack::Read(noise.data());
      packet.nack = wire::Nack::Read(noise.data());
      packet.nack.reason =
          wire::NackReason{static_cast<uint8_t>(random.Below(12))};
      packet.sack.cack_psn = packet.nack.psn = packet.bth.psn;
      packet.sack.bitmap_offset >>= random.Below(16);
      packet.sack.ack_psn_offset >>= random.Below(16);
      if (random.Chance(0.02))
        packet.write.address += random.Below(2 * kMtu) - uint64_t{kMtu};
      if (!IsWrite(packet.bth.opcode)) packet.payload_size = 0;
      Feed(packet);
    }
    end_->engine().qps().Fail(end_->qp());
    Settle();
    ASSERT_EQ(end_->sends.size(), 20U);
    ASSERT_EQ(end_->receives.size(), 100U);
    for (size_t id = 0; id < 20; ++id) EXPECT_EQ(end_->sends[id].id, id);
  }
}

// One payload is copied while the next frame's ICRC is checked.
class Overlap : public ResponderTest {
 protected:
  static constexpr uint32_t kSize = 1024;

  Overlap() { setup_.connect.mtu = kSize; }

  // Each index has its own bytes, and all go to the front of the buffer.
  wire::Packet Write(int index, uint32_t size = kSize) {
    wire::Packet packet = Data(index);
    packet.payload_size = packet.write.message_size = size;
    packet.write.address = Buffer::address();
    return packet;
  }
  void ExpectOnly(std::initializer_list<wire::Packet> writes) {
    Bytes expected(buffer_->size(), kBlank);
    for (const wire::Packet& write : writes) {
      std::copy_n(write.payload, write.payload_size, expected.begin());
    }
    EXPECT_TRUE(buffer_->Read(0, buffer_->size()) == expected);
  }
};
MRC_IN_BOTH_MODES(Overlap);

TEST_P(Overlap, AnyFrameMayFollowAWrite) {
  for (int follower = 0; follower < 4; ++follower) {
    SCOPED_TRACE(follower);
    Start();
    Queue(Write(0));
    Bytes frame = BytesOf(Frame(Write(1)));
    frame[frame.size() / 2] ^= 1;
    if (follower == 1) Queue(frame);
    if (follower == 2) Queue(Bytes(2000, 0));
    if (follower == 3) Queue(PacketOf(Opcode::kProbe));
    Settle();
    EXPECT_EQ(Count(EngineCounter::kBadIcrc), follower == 1 ? 1U : 0U);
    ExpectOnly({Write(0)});
  }
}

TEST_P(Overlap, ALaterWriteOfTheBatchWins) {
  for (const uint32_t size : {8U, 257U, 700U, kSize}) {
    SCOPED_TRACE(size);
    Start();
    Queue(Write(0));
    Feed(Write(1, size));
    ExpectOnly({Write(0), Write(1, size)});
  }
}

// The replies fill a batch of frames, which leaves in the middle of a packet's
// handling. Each probe moves that moment by one frame or two.
TEST_P(Overlap, NoReplyLeavesBeforeTheBytesThatItReports) {
  constexpr int kWrites = 24;
  for (int probes = 0; probes < 4; ++probes) {
    SCOPED_TRACE(probes);
    Start();
    const auto write = [&](int index) {
      wire::Packet packet = Write(index);
      packet.write.address += static_cast<uint64_t>(index) * kSize;
      packet.bth.ack_request = true;
      return packet;
    };
    int reported = -1;
    sim_->host(0).core().link().Watch([&](const wire::TxFrame& frame) {
      const Bytes bytes = BytesOf(frame);
      wire::Packet sent;
      ASSERT_EQ(ParseBytes(bytes, sent), wire::ParseResult::kOk);
      if (sent.bth.opcode != Opcode::kSack) return;
      reported = sent.sack.cack_psn - kFirst;
      if (reported < 0) return;
      const uint8_t* payload = write(reported).payload;
      EXPECT_TRUE(buffer_->Read(size_t{kSize} * reported, kSize) ==
                  Bytes(payload, payload + kSize))
          << reported;
    });
    for (int i = 0; i < probes; ++i) Queue(PacketOf(Opcode::kProbe));
    for (int i = 0; i < kWrites; ++i) Queue(write(i));
    Settle();
    EXPECT_EQ(reported, kWrites - 1);
    sim_->host(0).core().link().Watch(nullptr);
  }
}

TEST_P(Overlap, AHeldWriteWinsOverTheOneThatReleasesIt) {
  setup_.queues.ordered_placement = true;
  Start();
  Queue(Write(1, 700));
  Feed(Write(0));
  ExpectOnly({Write(0), Write(1, 700)});
}

}  // namespace
}  // namespace mrc::test
