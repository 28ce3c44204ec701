// What an input can do to the engines: calls, faults, forged frames and the
// passing of time.

#include <memory>
#include <string>

#include "fuzz/engine_pair.h"
#include "fuzz/forgery.h"
#include "fuzz/sample_frames.h"

namespace mrc::fuzz {

void EnginePair::ChangeState(int end) {
  EmptyRings();
  WatchedQp& watched = *ends_[end].watched;
  switch (choices_.Below(6)) {
    case 0:
      return Reconnect(end, 3 - choices_.Below(4));
    case 1:
      trusted_ &= watched.qp().state() != QpState::kInit;
      return watched.Advance(ends_[end].connect, ends_[end].send);
    case 2:
      return watched.engine().qps().Fail(watched.qp());
    case 3:
      return watched.Reset();
    case 4:
      return watched.AllowRemoteWrite(choices_.Flag());
    default:
      // The ledger goes with the QP, and the peer's completions refer to it.
      ends_[end ^ 1].watched->Reset();
      Create(end);
      Reconnect(end);
  }
}

// Source and target have the same offset, so that the pattern stays in place.
void EnginePair::Post(int end) {
  const uint32_t size =
      choices_.Among({1, 0, 61, 256, 1024}) * (1 + choices_.Below(40));
  const SharedRegion& target =
      regions_[1 - end % 2]
              [choices_.OneIn(16) ? 3 + choices_.Below(3) : choices_.Below(3)];
  const bool overruns = choices_.OneIn(32);
  const uint32_t offset =
      target->Reserve(overruns ? UINT32_MAX : size)
          .value_or(overruns ? kTargetSize - size / 8 * 7 : 0);

  const uint8_t flags = choices_.Byte();
  const bool is_inline = (flags & 3) == 3;
  const uint64_t address =
      is_inline ? reinterpret_cast<uintptr_t>(Pattern(offset)) : kIova + offset;
  const uint32_t key =
      regions_[end % 2][WatchedRegion::kSource + choices_.Below(2)]->key();
  const uint32_t split = (flags & 4) != 0 ? size / 3 : size;
  const Sge source[] = {{address, split, key},
                        {address + split, size - split, key}};
  const bool signaled = (flags & 8) == 0;
  ends_[end].watched->PostSend(
      {.source = {source, split == size ? 1U : 2U},
       .remote_address = kIova + offset,
       .rkey = target->key(),
       .with_immediate = (flags & 16) != 0,
       .signaled = signaled,
       .solicited = (flags & 32) != 0,
       .inline_data = is_inline},
      {target, offset, size, target->Takes(kIova + offset, size), signaled});
  if ((flags & 64) != 0) ends_[end].watched->engine().Transmit();
}

// The harness's own judgement. It must say yes to all that the engine may
// place.
bool EnginePair::MayPlace(const wire::Packet& packet, int host) const {
  const wire::WriteHeaders& write = packet.write;
  const uint32_t size = packet.payload_size;
  const bool right_length =
      size <= mtu_ && (packet.bth.opcode >= wire::Opcode::kWriteOnly
                           ? size == write.message_size
                       : wire::EndsMessage(packet.bth.opcode)
                           ? (write.message_size - size) % mtu_ == 0
                           : size == mtu_);
  const auto takes = [&](const SharedRegion& region) {
    return region->key() == write.rkey && region->Takes(write.address, size);
  };
  const auto accepts = [&](int end) {
    const WatchedQp& watched = *ends_[end].watched;
    const bool right_pkey = (packet.bth.pkey & 0x7FFF) == 0x7FFF ||
                            (watched.MayHaveChosen(packet.bth.pkey) &&
                             !sim_.config().settings.strict);
    return right_pkey && watched.qp().qpn() == packet.bth.dest_qpn &&
           packet.source == ends_[end].connect.peer &&
           packet.destination == watched.host().address() &&
           watched.MayPlace(packet.bth.psn);
  };
  return right_length && std::ranges::any_of(regions_[host], takes) &&
         (accepts(host) || accepts(host + 2));
}

void EnginePair::SendForgery(int end) {
  const End& to = ends_[end];
  const End& from = ends_[end ^ 1];
  const auto recent = [&](const End& sender) {
    return sender.last_sent[(sender.sent - 1 - choices_.Below(8)) % 8];
  };
  const uint8_t choice = choices_.Byte();
  const int kind = choice % 3;
  // At times it is not from the peer.
  const IpAddress& source = (choice >= 224 ? from : to).connect.peer;
  wire::Packet packet =
      kind == 0   ? ChooseReply(choices_, recent(to))
      : kind == 1 ? recent(from)
                  : ChooseRequest(choices_, to.watched->cack() + 1, mtu_);
  if (kind == 2) {
    packet.write.rkey =
        regions_[end % 2][choices_.Below(WatchedRegion::kKinds)]->key();
  }
  packet.bth.dest_qpn = packet.bth.opcode == wire::Opcode::kEndpointRequest
                            ? kEndpointQpn
                            : to.watched->qp().qpn();
  const PlaneId plane(choices_.Below(sim_.config().settings.plan.planes));
  Bytes frame = Forge(choices_,
                      {{source, from.connect.peer},
                       {plane, packet.udp_port, packet.flow_label},
                       wire::TrafficClass::Of(0, wire::Ecn::kCapable)},
                      packet);

  const bool damaged = choices_.OneIn(8);
  if (damaged) frame.back() ^= 1;
  if (test::ParseBytes(frame, packet) == wire::ParseResult::kOk) {
    trusted_ = false;
    NoteGreeting(packet, end % 2);
    if (packet.trim == wire::Trim::kNone && IsWrite(packet.bth.opcode) &&
        MayPlace(packet, end % 2)) {
      std::copy_n(Pattern(packet.write.address - kIova), packet.payload_size,
                  frame.begin() + (packet.payload - frame.data()));
      Seal(frame, false);
    }
  }
  to.watched->host().Accept(
      {frame, static_cast<uint32_t>(frame.size()), plane});
}

void EnginePair::Disturb(int host) {
  sim::SimLink& link = sim_.host(host).core().link();
  switch (choices_.Below(5)) {
    case 0:
      frames_to_lose_ = choices_.Any<uint32_t>();
      return;
    case 1: {
      const std::string target =
          choices_.Among({"all:", "plane0:", "plane0/t1.0:", "plane0/host1:"});
      const char* fault = choices_.Among(
          {"loss=0%", "loss=20%", "blackhole", "down", "corrupt=20%", "dup=50%",
           "trim=30%", "ecn=80%", "delay=40us", "delay=2ms", "rate=1G",
           "mtu=200", "flap=300us"});
      return MRC_REQUIRE(sim_.SetFaults(target + fault).ok());
    }
    case 2:
      return sim_.host(host).Pause(choices_.Among<Duration>({30us, 15ms}));
    case 3:
      return link.set_backlog(choices_.Among({0.F, 0.8F, 1.F}));
    default:
      return link.Refuse(choices_.Flag());
  }
}

void EnginePair::Reregister(int host) {
  EmptyRings();
  SharedRegion& region = regions_[host][choices_.Below(WatchedRegion::kKinds)];
  region->Deregister();
  deregistered_.push_back(region);
  region = std::make_shared<WatchedRegion>(sim_.host(host), region->kind());
}

void EnginePair::Step() {
  const uint8_t step = choices_.Byte();
  const int end = step % 4;
  switch (step / 4 % 12) {
    case 0:
    case 1:
    case 2:
      RunUntil([&] { return !HasTime(); },
               choices_.Among<Duration>(
                   {10us, 300ns, 2us, 5us, 50us, 500us, 3ms, 25ms}));
      return;
    case 3:
    case 4:
    case 5:
      return Post(end);
    case 6:
    case 7:
      return SendForgery(end);
    case 8:
    case 9:
      return Disturb(end % 2);
    case 10:
      return ChangeState(end);
    default:
      if (choices_.OneIn(4)) return Reregister(end % 2);
      for (int i = choices_.Below(8); i >= 0; --i) {
        ends_[end].watched->PostReceive();
      }
  }
}

}  // namespace mrc::fuzz
