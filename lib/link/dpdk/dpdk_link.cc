#include "link/dpdk/dpdk_link.h"

#include <rte_ethdev.h>
#include <rte_lcore.h>
#include <rte_mbuf.h>
#include <rte_ring.h>

#include <algorithm>
#include <cstring>
#include <new>
#include <utility>

#include "wire/parser.h"

namespace mrc::dpdk {
namespace {

// The sender spreads a batch over the ports, so taking more than its share from
// one port at a time would reorder the frames.
constexpr size_t kMemifBurst = 4;
constexpr Duration kSamplePeriod = 50us;
// A smaller payload is cheaper to copy than to chain.
constexpr uint32_t kLeastChained = 1024;
constexpr Duration kReclaimPeriod = 20us;
constexpr Duration kLongestHold = 10ms;
constexpr std::align_val_t kRingAlignment{RTE_CACHE_LINE_SIZE};

// A pool has a cache for each lcore, and none for the program's threads. The
// pool is this device's alone, so whichever thread runs engine N may pose as
// lcore N. Unlike a cache passed by hand, that one serves the driver too.
class UsePoolCache {
 public:
  explicit UsePoolCache(unsigned engine)
      : lcore_(RTE_PER_LCORE(_lcore_id)),
        real_(std::exchange(lcore_, engine)) {}
  UsePoolCache(const UsePoolCache&) = delete;
  UsePoolCache& operator=(const UsePoolCache&) = delete;
  ~UsePoolCache() { lcore_ = real_; }

 private:
  unsigned& lcore_;
  unsigned real_;
};

void Fill(rte_mbuf& buffer, const wire::TxFrame& frame) {
  // The payload starts a cache line, so that no vector store is split.
  constexpr unsigned kLine = 64;
  static_assert(RTE_PKTMBUF_HEADROOM >= kLine);
  buffer.data_off = -unsigned{frame.header_size} % kLine;
  buffer.data_len = static_cast<uint16_t>(frame.size());
  buffer.pkt_len = buffer.data_len;
  wire::Serialize(frame, rte_pktmbuf_mtod(&buffer, uint8_t*));
}

rte_ring* NewInbox() {
  auto* ring = static_cast<rte_ring*>(operator new(
      rte_ring_get_memsize(DpdkLink::kInboxSize), kRingAlignment));
  rte_ring_init(ring, "mrc_inbox", DpdkLink::kInboxSize, RING_F_SC_DEQ);
  return ring;
}

void FreeInbox(void* ring) { operator delete(ring, kRingAlignment); }

}  // namespace

DpdkLink::DpdkLink(const Shared& shared, int engine, ExternalFrames* externals)
    : shared_(shared),
      engine_(static_cast<uint16_t>(engine)),
      externals_(externals),
      outboxes_(shared.links.size()),
      inbox_(NewInbox(), FreeInbox) {
  for (const std::unique_ptr<Port>& port : shared.ports) {
    state_.room[lanes_.size()] = kMaxBatch;
    lanes_.push_back({.port = port->id(),
                      .is_memif = port->is_memif(),
                      .max_frame = port->max_frame()});
  }
}

// The buffers that are still queued go with the pool.
DpdkLink::~DpdkLink() = default;

const LinkState& DpdkLink::Poll(Instant now) {
  state_.carrier = shared_.monitor->carrier();
  if (!backlogged_.empty()) {
    const UsePoolCache cache(engine_);
    Flush(backlogged_, now);
  }
  state_.externals_released = externals_sent_;
  state_.next_event = next_retry_;
  if (externals_ == nullptr || externals_->empty()) return state_;

  if (now >= next_reclaim_) Reclaim(now);
  if (!externals_->empty()) {
    state_.externals_released = externals_->oldest_number() - 1;
    state_.next_event = std::min(next_retry_, next_reclaim_);
  }
  return state_;
}

// A driver frees what it has sent only while it sends more, and completions
// wait for that.
void DpdkLink::Reclaim(Instant now) {
  const UsePoolCache cache(engine_);
  next_reclaim_ = now + kReclaimPeriod;
  for (const PlaneId plane : shared_.monitor->started()) {
    const auto idle = [&] {
      return externals_->HoldsOnlyOlder(plane, now - kReclaimPeriod);
    };
    if (!idle() || shared_.ports[plane.index()]->is_memif()) continue;
    rte_eth_tx_done_cleanup(lanes_[plane.index()].port, engine_, 0);
    if (idle() && !backlogged_.contains(plane)) SendFillers(plane);
  }
  // A port that is stuck must not hold up the work of the others.
  while (!externals_->empty() &&
         externals_->oldest_time() < now - kLongestHold) {
    Lane& lane = lanes_[externals_->oldest_plane().index()];
    if (lane.queued != 0) {
      Drop(lane, 0, Counter::kTxFull);
    } else {
      externals_->AbandonOldest();
    }
  }
}

// They are addressed to the port itself, so a switch passes them to nobody.
void DpdkLink::SendFillers(PlaneId plane) {
  constexpr uint16_t kSize = RTE_ETHER_MIN_LEN - RTE_ETHER_CRC_LEN;
  constexpr uint16_t kExperimentalType = 0x88B5;
  std::array<rte_mbuf*, kMaxBatch> fillers;
  if (rte_pktmbuf_alloc_bulk(shared_.pool, fillers.data(), kMaxBatch) != 0) {
    return;
  }
  const uint16_t port = lanes_[plane.index()].port;
  rte_ether_hdr header{};
  rte_eth_macaddr_get(port, &header.src_addr);
  header.dst_addr = header.src_addr;
  header.ether_type = htobe16(kExperimentalType);
  for (rte_mbuf* filler : fillers) {
    char* bytes = rte_pktmbuf_append(filler, kSize);
    std::memset(bytes, 0, kSize);
    std::memcpy(bytes, &header, sizeof header);
  }
  const size_t sent =
      rte_eth_tx_burst(port, engine_, fillers.data(), kMaxBatch);
  rte_pktmbuf_free_bulk(fillers.data() + sent, kMaxBatch - sent);
  counters_[Counter::kTxFillers] += sent;
}

// Fills `spare`, or frees it. Null if the frame is dropped.
rte_mbuf* DpdkLink::BufferFor(const wire::TxFrame& frame, rte_mbuf* spare,
                              Instant now) {
  const bool readable = frame.kind != wire::PayloadKind::kDevice;
  externals_sent_ += frame.external() ? 1 : 0;
  rte_mbuf* chain = nullptr;
  if (frame.size() > lanes_[frame.plane.index()].max_frame) {
    ++counters_[Counter::kTxOversize];
  } else {
    if (externals_ != nullptr && frame.external() &&
        (!readable || frame.payload_size >= kLeastChained)) {
      chain = externals_->Chain(frame, externals_sent_, now);
    }
    if (chain == nullptr && readable) {
      Fill(*spare, frame);
      return spare;
    }
    ++counters_[chain != nullptr ? Counter::kTxZeroCopy : Counter::kTxNoBuffer];
  }
  rte_pktmbuf_free(spare);
  return chain;
}

void DpdkLink::Send(std::span<wire::TxFrame> frames, Instant now) {
  const UsePoolCache cache(engine_);
  timer_.NoteTraffic();
  shared_.monitor->NoteTraffic();
  while (!frames.empty()) {
    const auto batch = frames.first(std::min(frames.size(), kMaxBatch));
    frames = frames.subspan(batch.size());
    std::array<rte_mbuf*, kMaxBatch> buffers;
    if (rte_pktmbuf_alloc_bulk(shared_.pool, buffers.data(), batch.size()) !=
        0) {
      counters_[Counter::kTxNoBuffer] += batch.size();
      externals_sent_ += std::ranges::count_if(batch, &wire::TxFrame::external);
      continue;
    }
    PlaneSet used;
    for (size_t i = 0; i < batch.size(); ++i) {
      const wire::TxFrame& frame = batch[i];
      rte_mbuf* buffer = BufferFor(frame, buffers[i], now);
      if (buffer == nullptr) continue;
      Lane& lane = lanes_[frame.plane.index()];
      lane.queue[lane.queued++] = buffer;
      used.insert(frame.plane);
    }
    Flush(used, now);
  }
}

void DpdkLink::Flush(PlaneSet planes, Instant now) {
  const InterruptGate::Burst burst(shared_.gate, engine_);
  const PlaneSet started = shared_.monitor->started();
  const PlaneSet carrier = shared_.monitor->carrier();
  bool progress = false;
  for (const PlaneId plane : planes) {
    Lane& lane = lanes_[plane.index()];
    // Carrier is read late, so a port that seems down is tried all the same.
    const size_t sent =
        started.contains(plane)
            ? rte_eth_tx_burst(lane.port, engine_, lane.queue.data(),
                               static_cast<uint16_t>(lane.queued))
            : 0;
    lane.queued -= sent;
    if (sent != 0) {
      std::copy_n(lane.queue.begin() + sent, lane.queued, lane.queue.begin());
      progress = true;
    }
    if (!carrier.contains(plane)) Drop(lane, 0, Counter::kTxDown);
    Drop(lane, kMaxBacklog, Counter::kTxFull);

    if (lane.queued == 0) {
      backlogged_.erase(plane);
    } else {
      backlogged_.insert(plane);
    }
    state_.room[plane.index()] = lane.queued == 0 ? kMaxBatch : 0;
  }

  if (backlogged_.empty()) {
    next_retry_ = kNever;
  } else if (progress || next_retry_ == kNever) {
    retry_interval_ = PollTimer::kShortest;
    next_retry_ = now + retry_interval_;
  } else if (now >= next_retry_) {
    retry_interval_ = PollTimer::BackOff(retry_interval_);
    next_retry_ = now + retry_interval_;
  }
  state_.next_event = next_retry_;
}

void DpdkLink::Drop(Lane& lane, size_t keep, Counter reason) {
  if (lane.queued <= keep) return;
  rte_pktmbuf_free_bulk(&lane.queue[keep], lane.queued - keep);
  counters_[reason] += lane.queued - keep;
  lane.queued = keep;
}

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

void DpdkLink::Wait(Duration timeout) { timer_.Sleep(timeout); }

void DpdkLink::Wake() { timer_.Wake(); }

void DpdkLink::AppendCounters(std::vector<NamedCounter>& out) const {
  out.insert(out.end(),
             {{"link_tx_full_drops", counters_[Counter::kTxFull]},
              {"link_tx_down_drops", counters_[Counter::kTxDown]},
              {"link_tx_oversize_drops", counters_[Counter::kTxOversize]},
              {"link_tx_no_buffer_drops", counters_[Counter::kTxNoBuffer]},
              {"link_rx_oversize_drops", counters_[Counter::kRxOversize]},
              {"link_rx_handoff_drops", counters_[Counter::kRxInboxFull]},
              {"link_rx_handoffs", counters_[Counter::kRxHandedOver]},
              {"link_tx_zero_copy", counters_[Counter::kTxZeroCopy]},
              {"link_tx_fillers", counters_[Counter::kTxFillers]}});
}

}  // namespace mrc::dpdk
