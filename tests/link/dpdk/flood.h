// Keeps a link inside its driver for as much of the time as it can.

#ifndef MRC_TESTS_LINK_DPDK_FLOOD_H_
#define MRC_TESTS_LINK_DPDK_FLOOD_H_

#include <array>

#include "engine/link.h"

namespace mrc::test {

// Sends a batch of large frames over all planes, and receives a batch. Returns
// how many arrived.
inline size_t Flood(Attachment& host) {
  static constexpr std::array<uint8_t, wire::kMaxMtu> kBytes{};
  const Instant now = std::chrono::steady_clock::now();
  std::array<wire::TxFrame, kMaxBatch> out;
  for (int i = 0; wire::TxFrame & frame : out) {
    frame.kind = wire::PayloadKind::kSealed;
    frame.payload = kBytes.data();
    frame.payload_size = kBytes.size();
    frame.plane = PlaneId(i++ % host.info().planes);
  }
  Link& link = host.link(0);
  link.Poll(now);
  link.Send(out, now);
  std::array<wire::RxFrame, kMaxBatch> in;
  const size_t count = link.Receive(in, now);
  if (count != 0) link.Release();
  return count;
}

}  // namespace mrc::test

#endif  // MRC_TESTS_LINK_DPDK_FLOOD_H_
