// The bare loop's frames: Writes as the transport sends them, with the least
// work that builds and verifies one.

#ifndef MRC_TESTS_BENCH_BARE_FRAMER_H_
#define MRC_TESTS_BENCH_BARE_FRAMER_H_

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "engine/link.h"
#include "path/ev_set.h"
#include "transport/settings.h"
#include "wire/crc32.h"
#include "wire/icrc.h"

namespace mrc {

class BareFramer {
 public:
  static constexpr Qpn kQpn = Qpn::InBlock(Qpn::kFirstBlock, 1);

  struct Write {
    Psn psn{};
    bool ask = false;
    uint64_t offset = 0;
    std::span<const uint8_t> payload{};
  };

  BareFramer(const TransportSettings& settings, const LinkInfo& info,
             const IpAddress& peer)
      : info_(info),
        encapsulation_(
            {.source = info.address,
             .destination = peer,
             .udp_port = settings.udp_port.value_or(wire::kMrcUdpPort),
             .tunnel = settings.entropy == fabric::EntropyMode::kSrv6
                           ? wire::Tunnel::kSrv6
                           : wire::Tunnel::kNone,
             .outer_source = info.address}) {
    const EvSet evs(settings.plan, settings.entropy, info.address, peer);
    for (int slot = 0; slot < evs.slots(); ++slot) {
      for (const PlaneId plane : PlaneSet::FirstN(info.planes)) {
        evs_.push_back(evs.At({plane, static_cast<uint16_t>(slot)}));
      }
    }
    // The peer's frames are laid out as ours are.
    wire::TxFrame frame;
    Build(frame, evs_[0], {});
    ip_offset_ = frame.ip_offset;
    bth_offset_ = frame.bth_offset;
  }

  const wire::Ev& NextEv() {
    if (++ev_ == evs_.size()) ev_ = 0;
    return evs_[ev_];
  }

  // How many full frames to send in a row on one EV.
  size_t burst() const {
    return std::clamp<size_t>(
        info_.burst_bytes / (kHeaders + info_.max_mtu + wire::kIcrcSize), 1,
        kMaxBatch);
  }

  void Build(wire::TxFrame& frame, const wire::Ev& ev,
             const Write& write) const {
    const auto size = static_cast<uint32_t>(write.payload.size());
    const wire::Bth bth = {.opcode = wire::Opcode::kWriteOnly,
                           .dest_qpn = kQpn,
                           .ack_request = write.ask,
                           .psn = write.psn};
    const wire::PortAddresses& port = info_.ports[ev.plane.index()];
    uint8_t* at =
        encapsulation_.is_usual()
            ? encapsulation_.BeginUsual(frame, port, ev, {}, kHeaders, size)
            : encapsulation_.Begin(frame, port, ev, {}, kHeaders, size);
    wire::WriteHeaders{.address = write.offset, .message_size = size}.Write(
        bth, bth.Write(at));
    frame.payload = write.payload.data();
  }

  // Nothing, unless the ICRC is right.
  std::optional<Write> Read(const wire::RxFrame& frame,
                            wire::SideCopy& side) const {
    if (frame.size < bth_offset_ + kHeaders + wire::kIcrcSize) {
      return std::nullopt;
    }
    const uint8_t* ip = frame.data + ip_offset_;
    const size_t body_offset = bth_offset_ + wire::Bth::kSize;
    const size_t head_size = body_offset - ip_offset_;
    const size_t body_size = frame.size - wire::kIcrcSize - body_offset;
    const uint8_t* body = frame.body != nullptr ? frame.body : ip + head_size;
    const uint32_t icrc = frame.body != nullptr
                              ? wire::Crc32(wire::HeaderIcrc(ip, head_size),
                                            body, body_size, side)
                              : wire::Icrc(ip, head_size + body_size, side);
    if (icrc != le32toh(wire::LoadRaw<uint32_t>(body + body_size))) {
      return std::nullopt;
    }
    const auto bth = wire::Bth::Read(frame.data + bth_offset_);
    return Write{
        bth.psn, bth.ack_request, wire::WriteHeaders::Read(bth, body).address,
        std::span(body, body_size).subspan(kHeaders - wire::Bth::kSize)};
  }

 private:
  static constexpr size_t kHeaders =
      wire::Bth::kSize + wire::WriteHeaders::Size(wire::Bth{});

  const LinkInfo& info_;
  const wire::Encapsulation encapsulation_;
  std::vector<wire::Ev> evs_;
  size_t ev_ = 0;
  size_t ip_offset_ = 0;
  size_t bth_offset_ = 0;
};

}  // namespace mrc

#endif  // MRC_TESTS_BENCH_BARE_FRAMER_H_
