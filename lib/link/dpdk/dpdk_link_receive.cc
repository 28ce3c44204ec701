// The link's receiving half: the ports' queues, and other engines' frames.

#include <rte_ethdev.h>
#include <rte_mbuf.h>
#include <rte_ring.h>

#include <algorithm>
#include <bit>
#include <mutex>
#include <utility>

#include "link/dpdk/dpdk_link.h"
#include "link/dpdk/neighbour_responder.h"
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
  if (shared_.links.size() > 1 && now >= last_look_ + QueueClaim::kPeriod) {
    claim_.NotePolled(now);
    FindUnattended(now);
  }
  Gather(limit);
  lent_ = std::min(limit, held_count_);
  if (lent_ < limit) {
    state_.backlog = 0;
    missed_ = shared_.monitor->missed();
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
  // Some drivers cannot tell a depth either, but count what they lose.
  const uint64_t missed = shared_.monitor->missed();
  if (std::exchange(missed_, missed) != missed) state_.backlog = 1;
  for (uint32_t left = unattended_ | 1U << engine_; left != 0;
       left &= left - 1) {
    const auto queue = static_cast<uint16_t>(std::countr_zero(left));
    const std::unique_lock claim(shared_.links[queue]->claim_,
                                 std::try_to_lock);
    for (const std::unique_ptr<Port>& port : shared_.ports) {
      if (!claim || port->is_memif()) continue;
      const int depth = rte_eth_rx_queue_count(port->id(), queue);
      state_.backlog = std::max(state_.backlog,
                                static_cast<float>(depth) /
                                    static_cast<float>(port->rx_descriptors()));
    }
  }
}

void DpdkLink::FindUnattended(Instant now) {
  last_look_ = now;
  unattended_ = 0;
  for (size_t other = 0; other < shared_.links.size(); ++other) {
    if (other != engine_ && shared_.links[other]->claim_.IsUnattended(now)) {
      unattended_ |= 1U << other;
    }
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
  {
    const InterruptGate::Burst burst(shared_.gate, engine_);
    more_to_gather_ = ReceiveFrom(engine_, limit) >= kMaxBatch;
    // While the inbox has work, further frames are safer in their queues.
    if (unattended_ != 0 && rte_ring_count(inbox_.get()) < kMaxBatch) {
      for (uint32_t left = unattended_; left != 0; left &= left - 1) {
        const auto queue = static_cast<uint16_t>(std::countr_zero(left));
        more_to_gather_ |= ReceiveFrom(queue, SIZE_MAX) >= kMaxBatch;
      }
    }
  }
  if (held_count_ < limit) take_from_inbox(limit - held_count_);
  if (to_wake_ != 0) WakeRecipients();
  if (held_count_ != 0) timer_.NoteTraffic();
}

// Takes about a batch from that queue of the ports, or less if the engine comes
// to hold `limit`. Only Gather calls it, within the gate.
size_t DpdkLink::ReceiveFrom(uint16_t queue, size_t limit) {
  std::unique_lock claim(shared_.links[queue]->claim_, std::defer_lock);
  if (shared_.links.size() > 1 && !claim.try_lock()) return 0;
  size_t& next_lane = shared_.links[queue]->next_lane_;
  size_t received = 0;
  PlaneSet promising = shared_.monitor->started();
  // Frames for other engines count too, or a flood of them would never end.
  while (!promising.empty() && held_count_ < limit && received < kMaxBatch) {
    const PlaneId plane(static_cast<int>(next_lane));
    if (++next_lane == lanes_.size()) next_lane = 0;
    if (!promising.contains(plane)) continue;
    // No hash has put our frames on another's queue of a memif.
    if (queue != engine_ && lanes_[plane.index()].is_memif) {
      promising.erase(plane);
      continue;
    }
    const size_t asked = lanes_[plane.index()].is_memif
                             ? std::min(kMemifBurst, limit - held_count_)
                             : kRxBurst;
    const size_t count = ReceiveBurst(plane, queue, asked);
    if (count < asked) promising.erase(plane);
    received += count;
  }
  // Under the claim, so that the next holder's frames follow these.
  if (recipients_ != 0) HandOver();
  return received;
}

size_t DpdkLink::ReceiveBurst(PlaneId plane, uint16_t queue, size_t limit) {
  std::array<rte_mbuf*, kRxBurst> burst;
  const size_t count =
      rte_eth_rx_burst(lanes_[plane.index()].port, queue, burst.data(),
                       static_cast<uint16_t>(limit));
  for (rte_mbuf* buffer : std::span(burst).first(count)) {
    // Some drivers, such as gve, fill only part of a buffer and chain the rest.
    if (rte_pktmbuf_linearize(buffer) != 0) {
      ++counters_[Counter::kRxOversize];
      rte_pktmbuf_free(buffer);
      continue;
    }
    if (NeighbourResponder::MayBeRequest(rte_pktmbuf_mtod(buffer, uint8_t*)) &&
        AnswerNeighbour(plane, buffer)) {
      continue;
    }
    buffer->hash.usr = plane.index();
    if (shared_.links.size() == 1 || !SetAside(buffer, queue)) {
      held_[held_count_++] = buffer;
    }
  }
  return count;
}

// False, leaving the buffer to the caller, unless it asks for our address.
bool DpdkLink::AnswerNeighbour(PlaneId plane, rte_mbuf* buffer) {
  const Lane& lane = lanes_[plane.index()];
  if (!lane.answers_neighbours) return false;
  const NeighbourResponder responder{shared_.info->address,
                                     shared_.info->ports[plane.index()].own};
  const size_t size =
      responder.Answer(rte_pktmbuf_mtod(buffer, uint8_t*), buffer->data_len);
  if (size == 0) return false;
  buffer->pkt_len = buffer->data_len = static_cast<uint16_t>(size);
  buffer->ol_flags &= RTE_MBUF_F_EXTERNAL;
  // If the port is full, the neighbour will ask again.
  if (rte_eth_tx_burst(lane.port, engine_, &buffer, 1) == 1) {
    ++counters_[Counter::kNeighbourAnswers];
  } else {
    ++counters_[Counter::kTxFull];
    rte_pktmbuf_free(buffer);
  }
  return true;
}

// False if the frame is this engine's, or no engine's, and from its own queue.
// One from another's queue goes behind those that that engine has handed over.
bool DpdkLink::SetAside(rte_mbuf* buffer, uint16_t queue) {
  const std::optional<Qpn> qpn = wire::PeekDestQpn(
      rte_pktmbuf_mtod(buffer, const uint8_t*), buffer->data_len);
  size_t engine = qpn ? qpn->engine() : engine_;
  if (engine >= shared_.links.size()) engine = engine_;
  if (engine == engine_ && queue == engine_) return false;
  outboxes_[engine].push_back(buffer);
  recipients_ |= 1U << engine;
  return true;
}

// All engines contend for an inbox, so each takes it once for a batch.
void DpdkLink::HandOver() {
  to_wake_ |= recipients_ & ~(1U << engine_);
  for (; recipients_ != 0; recipients_ &= recipients_ - 1) {
    const int engine = std::countr_zero(recipients_);
    std::vector<rte_mbuf*>& outbox = outboxes_[engine];
    const size_t taken = rte_ring_mp_enqueue_burst(
        shared_.links[engine]->inbox_.get(),
        reinterpret_cast<void**>(outbox.data()), outbox.size(), nullptr);
    rte_pktmbuf_free_bulk(outbox.data() + taken, outbox.size() - taken);
    if (engine != engine_) counters_[Counter::kRxHandedOver] += taken;
    counters_[Counter::kRxInboxFull] += outbox.size() - taken;
    outbox.clear();
  }
}

void DpdkLink::WakeRecipients() {
  // With the fence in PrepareWait: it sees the frame, or this sees the flag.
  std::atomic_thread_fence(std::memory_order_seq_cst);
  for (; to_wake_ != 0; to_wake_ &= to_wake_ - 1) {
    DpdkLink& link = *shared_.links[std::countr_zero(to_wake_)];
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
  if (held_count_ != lent_ || more_to_gather_) return false;
  claim_.NoteAsleep();
  last_look_ = kLongAgo;
  return true;
}

}  // namespace mrc::dpdk
