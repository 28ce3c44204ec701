// The link's sending half: buffers, backlogs, and the release of payloads.

#include <rte_ethdev.h>
#include <rte_mbuf.h>

#include <algorithm>
#include <cstring>

#include "link/dpdk/dpdk_link.h"
#include "link/dpdk/pool_cache.h"

namespace mrc::dpdk {
namespace {

// A smaller payload is cheaper to copy than to chain.
constexpr uint32_t kLeastChained = 1024;
constexpr Duration kReclaimPeriod = 20us;
constexpr Duration kLongestHold = 10ms;

void Fill(rte_mbuf& buffer, const wire::TxFrame& frame) {
  // The payload starts a cache line, so that no vector store is split.
  constexpr unsigned kLine = 64;
  static_assert(RTE_PKTMBUF_HEADROOM >= kLine);
  buffer.data_off = -unsigned{frame.header_size} % kLine;
  buffer.data_len = static_cast<uint16_t>(frame.size());
  buffer.pkt_len = buffer.data_len;
  wire::Serialize(frame, rte_pktmbuf_mtod(&buffer, uint8_t*));
}

}  // namespace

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

}  // namespace mrc::dpdk
