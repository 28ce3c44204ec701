#include "link/dpdk/dpdk_link.h"

#include <rte_ring.h>

#include <new>

namespace mrc::dpdk {
namespace {

constexpr std::align_val_t kRingAlignment{RTE_CACHE_LINE_SIZE};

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
                      .answers_neighbours = !port->is_shared(),
                      .max_frame = port->max_frame()});
  }
  for (std::vector<rte_mbuf*>& outbox : outboxes_) {
    outbox.reserve(kMaxBatch + kRxBurst);
  }
}

// The buffers that are still queued go with the pool.
DpdkLink::~DpdkLink() = default;

void DpdkLink::Wait(Duration timeout) { timer_.Sleep(timeout); }

void DpdkLink::Wake() { timer_.Wake(); }

void DpdkLink::AppendCounters(std::vector<NamedCounter>& out) const {
  // The engines' counters are summed, and the monitor's are for them all.
  const bool first = engine_ == 0;
  const PortMonitor& monitor = *shared_.monitor;
  out.insert(
      out.end(),
      {{"link_tx_full_drops", counters_[Counter::kTxFull]},
       {"link_tx_down_drops", counters_[Counter::kTxDown]},
       {"link_tx_oversize_drops", counters_[Counter::kTxOversize]},
       {"link_tx_no_buffer_drops", counters_[Counter::kTxNoBuffer]},
       {"link_rx_full_drops", first ? monitor.missed() : 0},
       {"link_rx_oversize_drops", counters_[Counter::kRxOversize]},
       {"link_rx_handoff_drops", counters_[Counter::kRxInboxFull]},
       {"link_rx_handoffs", counters_[Counter::kRxHandedOver]},
       {"link_tx_zero_copy", counters_[Counter::kTxZeroCopy]},
       {"link_tx_fillers", counters_[Counter::kTxFillers]},
       {"link_neighbour_answers", counters_[Counter::kNeighbourAnswers] +
                                      (first ? monitor.answered() : 0)}});
}

}  // namespace mrc::dpdk
