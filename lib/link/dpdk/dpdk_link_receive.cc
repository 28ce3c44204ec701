// The link's receiving half: the ports' queues, and other engines' frames.

#include <rte_ethdev.h>
#include <rte_mbuf.h>
#include <rte_ring.h>

#include <algorithm>

#include "link/dpdk/dpdk_link.h"
#include "link/dpdk/pool_cache.h"
#include "wire/parser.h"

namespace mrc::dpdk {
namespace {

// The sender spreads a batch over the ports, so taking more than its share from
// one port at a time would reorder the frames.
constexpr size_t kMemifBurst = 4;
constexpr Duration kSamplePeriod = 50us;

}  // namespace

size_t DpdkLink::Receive(std::span<wire::RxFrame> frames, Instant now) {
  const size_t limit = std::min(frames.size(), kMaxBatch);
  Gather(limit);
  lent_ = std::min(limit, held_count_);
  if (lent_ < limit) {
    state_.backlog = 0;
  } else if (now >= next_sample_) {
    SampleQueueDepth(now);
  }
  for (size_t i = 0; i < lent_; ++i) {
    const rte_mbuf* buffer = held_[i];
    frames[i] = {.data = rte_pktmbuf_mtod(buffer, const uint8_t*),
                 .size = buffer->data_len,
                 .plane = PlaneId(static_cast<int>(buffer->hash.usr))};
  }
  return lent_;
}

void DpdkLink::Release() {
  const UsePoolCache cache(engine_);
  rte_pktmbuf_free_bulk(held_.data(), lent_);
  held_count_ -= lent_;
  std::shift_left(held_.begin(), held_.begin() + lent_ + held_count_,
                  static_cast<ptrdiff_t>(lent_));
  lent_ = 0;
}

// A memif cannot tell its depth, and need not: when full it holds the sender
// back, and loses nothing.
void DpdkLink::SampleQueueDepth(Instant now) {
  next_sample_ = now + kSamplePeriod;
  state_.backlog =
      static_cast<float>(rte_ring_count(inbox_.get())) / kInboxSize;
  for (const std::unique_ptr<Port>& port : shared_.ports) {
    if (port->is_memif()) continue;
    const int depth = rte_eth_rx_queue_count(port->id(), engine_);
    state_.backlog = std::max(
        state_.backlog,
        static_cast<float>(depth) / static_cast<float>(port->rx_descriptors()));
  }
}

void DpdkLink::Gather(size_t limit) {
  if (held_count_ >= limit) return;
  const auto take_from_inbox = [&](size_t most) {
    if (shared_.links.size() == 1) return;
    held_count_ += rte_ring_sc_dequeue_burst(
        inbox_.get(), reinterpret_cast<void**>(held_.data() + held_count_),
        most, nullptr);
  };
  // Half at first, so that neither the inbox nor the ports starve.
  take_from_inbox((limit - held_count_ + 1) / 2);

  const UsePoolCache cache(engine_);
  size_t received = 0;
  {
    const InterruptGate::Burst burst(shared_.gate, engine_);
    PlaneSet promising = shared_.monitor->started();
    // Frames for other engines count too, or a flood of them would never end.
    while (!promising.empty() && held_count_ < limit && received < kMaxBatch) {
      const PlaneId plane(static_cast<int>(next_lane_));
      if (++next_lane_ == lanes_.size()) next_lane_ = 0;
      if (!promising.contains(plane)) continue;
      const size_t asked = lanes_[plane.index()].is_memif
                               ? std::min(kMemifBurst, limit - held_count_)
                               : kRxBurst;
      const size_t count = ReceiveBurst(plane, asked);
      if (count < asked) promising.erase(plane);
      received += count;
    }
  }
  if (held_count_ < limit) take_from_inbox(limit - held_count_);
  if (recipients_ != 0) HandOver();
  if (received + held_count_ != 0) timer_.NoteTraffic();
  more_to_gather_ = received >= kMaxBatch;
}

size_t DpdkLink::ReceiveBurst(PlaneId plane, size_t limit) {
  std::array<rte_mbuf*, kRxBurst> burst;
  const size_t count =
      rte_eth_rx_burst(lanes_[plane.index()].port, engine_, burst.data(),
                       static_cast<uint16_t>(limit));
  for (rte_mbuf* buffer : std::span(burst).first(count)) {
    if (buffer->nb_segs != 1) {
      ++counters_[Counter::kRxOversize];
      rte_pktmbuf_free(buffer);
      continue;
    }
    buffer->hash.usr = plane.index();
    if (shared_.links.size() == 1 || !SetAside(buffer)) {
      held_[held_count_++] = buffer;
    }
  }
  return count;
}

// False if the frame is this engine's, or no engine's.
bool DpdkLink::SetAside(rte_mbuf* buffer) {
  const std::optional<Qpn> qpn = wire::PeekDestQpn(
      rte_pktmbuf_mtod(buffer, const uint8_t*), buffer->data_len);
  const size_t engine = qpn ? qpn->engine() : engine_;
  if (engine == engine_ || engine >= shared_.links.size()) return false;
  outboxes_[engine].push_back(buffer);
  recipients_ |= 1U << engine;
  return true;
}

// All engines contend for an inbox, so each takes it once for a batch.
void DpdkLink::HandOver() {
  for (uint32_t left = recipients_; left != 0; left &= left - 1) {
    const int engine = std::countr_zero(left);
    std::vector<rte_mbuf*>& outbox = outboxes_[engine];
    const size_t taken = rte_ring_mp_enqueue_burst(
        shared_.links[engine]->inbox_.get(),
        reinterpret_cast<void**>(outbox.data()), outbox.size(), nullptr);
    rte_pktmbuf_free_bulk(outbox.data() + taken, outbox.size() - taken);
    counters_[Counter::kRxHandedOver] += taken;
    counters_[Counter::kRxInboxFull] += outbox.size() - taken;
    outbox.clear();
  }
  // With the fence in PrepareWait: it sees the frame, or this sees the flag.
  std::atomic_thread_fence(std::memory_order_seq_cst);
  for (; recipients_ != 0; recipients_ &= recipients_ - 1) {
    DpdkLink& link = *shared_.links[std::countr_zero(recipients_)];
    if (link.waiting_.load(std::memory_order_relaxed) &&
        link.waiting_.exchange(false)) {
      link.Wake();
    }
  }
}

bool DpdkLink::PrepareWait() {
  waiting_.store(true, std::memory_order_relaxed);
  std::atomic_thread_fence(std::memory_order_seq_cst);
  // The only way to look into a queue, with most drivers, is to receive.
  Gather(kMaxBatch);
  return held_count_ == lent_ && !more_to_gather_;
}

}  // namespace mrc::dpdk
