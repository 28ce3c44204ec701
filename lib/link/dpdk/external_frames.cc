#include "link/dpdk/external_frames.h"

#include <rte_mbuf.h>
#include <rte_mbuf_dyn.h>

#include <cstring>
#include <new>

#include "wire/crc32.h"

namespace mrc::dpdk {
namespace {

// More than the queues of 16 ports can hold.
constexpr size_t kMaxExternalFrames = 16384;

// Without this flag mlx5 has the CPU copy the start of a buffer into the
// descriptor, which faults on GPU memory.
uint64_t NoInlineFlag() {
  const rte_mbuf_dynflag flag = {"mlx5_fine_granularity_inline", 0};
  const int bit = rte_mbuf_dynflag_register(&flag);
  return bit < 0 ? 0 : uint64_t{1} << bit;
}

void SetBytes(rte_mbuf& buffer, size_t size) {
  buffer.data_len = static_cast<uint16_t>(size);
  buffer.pkt_len = buffer.data_len;
}

}  // namespace

// In the private area of the payload's buffer.
struct ExternalFrames::Ticket {
  rte_mbuf_ext_shared_info shared;
  ExternalFrames* owner;
  uint64_t index;
};

ExternalFrames::ExternalFrames(rte_mempool* pool)
    : pool_(pool),
      no_inline_flag_(NoInlineFlag()),
      entries_(kMaxExternalFrames) {
  static_assert(sizeof(Ticket) <= kPrivateSize);
}

rte_mbuf* ExternalFrames::Chain(const wire::TxFrame& frame, uint64_t number,
                                Instant now) {
  std::array<rte_mbuf*, kSegments> buffers;
  if (end_ - first_ == entries_.size() ||
      rte_pktmbuf_alloc_bulk(pool_, buffers.data(), kSegments) != 0) {
    return nullptr;
  }
  const auto [head, body, tail] = buffers;
  std::memcpy(rte_pktmbuf_mtod(head, void*), frame.header, frame.header_size);
  SetBytes(*head, frame.header_size);

  auto* ticket = new (rte_mbuf_to_priv(body)) Ticket{{}, this, end_};
  ticket->shared.free_cb = OnFree;
  ticket->shared.fcb_opaque = ticket;
  rte_mbuf_ext_refcnt_set(&ticket->shared, 1);
  rte_pktmbuf_attach_extbuf(body, const_cast<uint8_t*>(frame.payload),
                            reinterpret_cast<uintptr_t>(frame.payload),
                            static_cast<uint16_t>(frame.payload_size),
                            &ticket->shared);
  body->ol_flags |= no_inline_flag_;
  SetBytes(*body, frame.payload_size);

  uint32_t crc = frame.payload_crc;
  if (frame.kind != wire::PayloadKind::kDevice) {
    frame.ReadPayload(
        [&] { crc = wire::Crc32(0, frame.payload, frame.payload_size); });
  }
  SetBytes(*tail, wire::SerializeTrailer(frame, crc,
                                         rte_pktmbuf_mtod(tail, uint8_t*)));

  head->next = body;
  body->next = tail;
  head->nb_segs = kSegments;
  head->pkt_len = static_cast<uint32_t>(frame.size());

  entries_[end_++ % entries_.size()] = {number, now, frame.plane, true};
  ++held_[frame.plane.index()];
  newest_[frame.plane.index()] = now;
  return head;
}

void ExternalFrames::OnFree(void* /*payload*/, void* ticket) {
  const auto& [shared, owner, index] = *static_cast<const Ticket*>(ticket);
  if (index < owner->first_) {
    --owner->abandoned_;
  } else {
    owner->Release(index);
  }
}

void ExternalFrames::Release(uint64_t index) {
  Entry& entry = entries_[index % entries_.size()];
  entry.held = false;
  --held_[entry.plane.index()];
  while (!empty() && !At(first_).held) ++first_;
}

void ExternalFrames::AbandonOldest() {
  ++abandoned_;
  Release(first_);
}

}  // namespace mrc::dpdk
