#include "wire/headers.h"

#include <algorithm>
#include <cstring>

namespace mrc::wire {
namespace {

// The NETH's cc_type, "timestamp only", in its byte.
constexpr uint8_t kNackCcType = 0x20;
// The high byte of a marked probe's timestamp.
constexpr uint16_t kMarkedStamp = 0x6C00;

}  // namespace

Aeth Aeth::Read(const uint8_t* at) {
  return {Syndrome{static_cast<uint8_t>(at[0] & 0x7F)}, Msn(Load32(at))};
}

uint8_t* Aeth::Write(uint8_t* at) const {
  Store32(at, static_cast<uint32_t>(syndrome) << 24 | msn.value());
  return at + kSize;
}

Sack Sack::Read(const uint8_t* at) {
  const auto cc_type = static_cast<uint8_t>(at[16] >> 4);
  const uint64_t state = cc_type == 0 ? Load64(at + 28) : 0;
  return {.mark = PathMark{static_cast<uint8_t>((at[1] >> 5) & 3)},
          .answers_probe = (at[1] & 0x02) != 0,
          .ack_psn_offset = static_cast<int16_t>(Load16(at + 2)),
          .entropy = Load32(at + 4),
          .source_id = Load16(at + 8),
          .dest_id = Load16(at + 10),
          .cack_psn = Psn(Load32(at + 12)),
          .mpr = at[17],
          .bitmap_offset = static_cast<int16_t>(Load16(at + 18)),
          .bitmap = Load64(at + 20),
          .timestamp = static_cast<uint16_t>(state >> 48),
          .ooo_count = static_cast<uint16_t>(state >> 32 & 0x7FFF),
          .restore_cwnd = (state >> 31 & 1) != 0,
          .penalty = static_cast<uint8_t>(state >> 24 & kMaxPenalty),
          .received_bytes = ByteUnits(static_cast<uint32_t>(state)),
          .cc_type = cc_type};
}

uint8_t* Sack::Write(uint8_t* at) const {
  Store16(at, static_cast<uint32_t>(mark) << 5 | uint32_t{answers_probe} << 1);
  Store16(at + 2, static_cast<uint16_t>(ack_psn_offset));
  Store32(at + 4, entropy);
  Store16(at + 8, source_id);
  Store16(at + 10, dest_id);
  Store32(at + 12, cack_psn.value());
  Store16(at + 16, uint32_t{cc_type} << 12 | mpr);
  Store16(at + 18, static_cast<uint16_t>(bitmap_offset));
  Store64(at + 20, bitmap);
  Store16(at + 28, timestamp);
  Store16(at + 30, ooo_count & 0x7FFF);
  Store32(at + 32, uint32_t{restore_cwnd} << 31 |
                       (uint32_t{penalty} & kMaxPenalty) << 24 |
                       received_bytes.value());
  return at + kSize;
}

uint64_t ReverseBitmap(uint64_t bitmap) {
  uint64_t reversed = 0;
  for (int i = 0; i < Sack::kBitmapBits; ++i, bitmap >>= 1) {
    reversed = reversed << 1 | (bitmap & 1);
  }
  return reversed;
}

Nack Nack::Read(const uint8_t* at) {
  return {.reason = NackReason{at[2]},
          .entropy = Load32(at + 4),
          .source_id = Load16(at + 8),
          .dest_id = Load16(at + 10),
          .psn = Psn(Load32(at + 12)),
          .timestamp = Load16(at + 18)};
}

uint8_t* Nack::Write(uint8_t* at) const {
  Store32(at, static_cast<uint32_t>(reason) << 8);
  Store32(at + 4, entropy);
  Store16(at + 8, source_id);
  Store16(at + 10, dest_id);
  Store32(at + 12, psn.value());
  Store32(at + 16, uint32_t{kNackCcType} << 24 | timestamp);
  return at + kSize;
}

Probe Probe::Read(const uint8_t* at) {
  return {.id = Load16(at + 4),
          .source_id = Load16(at + 8),
          .dest_id = Load16(at + 10),
          .timestamp = Timestamp::Read(at + 12),
          .vendor_info = at[3]};
}

void Probe::Mark(ProbeMark mark, Qpn sender) {
  vendor_info = static_cast<uint8_t>(mark);
  timestamp = {static_cast<uint16_t>(kMarkedStamp | sender.block()), true};
}

ProbeMark Probe::mark() const {
  const ProbeMark mark{vendor_info};
  const bool marked =
      (mark == ProbeMark::kGreetMe || mark == ProbeMark::kGreetMeIfGone) &&
      timestamp && timestamp->private_units &&
      (timestamp->value & 0xFF00) == kMarkedStamp;
  return marked ? mark : ProbeMark::kNone;
}

uint8_t* Probe::Write(uint8_t* at) const {
  Store32(at, vendor_info);
  Store32(at + 4, uint32_t{id} << 16);
  Store16(at + 8, source_id);
  Store16(at + 10, dest_id);
  return Timestamp::Write(timestamp, at + 12);
}

EndpointRequest EndpointRequest::Read(const uint8_t* at) {
  return {.op = EndpointOp{static_cast<uint8_t>(at[1] & 3)},
          .port_mask = Load32(at + 4),
          .timestamp = Timestamp::Read(at + 12)};
}

uint8_t* EndpointRequest::Write(uint8_t* at) const {
  Store32(at, static_cast<uint32_t>(op) << 16);
  Store32(at + 4, port_mask);
  Store32(at + 8, 0);
  return Timestamp::Write(timestamp, at + 12);
}

EndpointResponse EndpointResponse::Read(const uint8_t* at) {
  return {.op = EndpointOp{static_cast<uint8_t>((at[1] >> 2) & 3)},
          .timestamp = Load16(at + 28)};
}

uint8_t* EndpointResponse::Write(uint8_t* at) const {
  std::memset(at, 0, kSize);
  at[1] = static_cast<uint8_t>(static_cast<uint8_t>(op) << 2);
  Store16(at + 28, timestamp);
  return at + kSize;
}

uint16_t ReplyTimestamp(const std::optional<Timestamp>& request,
                        std::optional<Duration> service) {
  const int64_t ticks = service.value_or(0ns) / kTimestampUnit;
  if (!request) return static_cast<uint16_t>(std::min<int64_t>(ticks, 0xFFFF));
  if (request->private_units) return request->value;
  return static_cast<uint16_t>(request->value + ticks);
}

}  // namespace mrc::wire
