// One engine's queue pair on each DPDK port.

#ifndef MRC_LINK_DPDK_DPDK_LINK_H_
#define MRC_LINK_DPDK_DPDK_LINK_H_

#include <array>
#include <atomic>
#include <memory>
#include <span>
#include <vector>

#include "engine/link.h"
#include "link/dpdk/external_frames.h"
#include "link/dpdk/poll_timer.h"
#include "link/dpdk/port_monitor.h"
#include "link/dpdk/queue_claim.h"

struct rte_mbuf;
struct rte_ring;

namespace mrc::dpdk {

class DpdkLink final : public Link {
 public:
  // Frames that one port has refused, and that wait for it: a batch of data,
  // and the replies that are sent regardless of room.
  static constexpr size_t kMaxBacklog = 3 * kMaxBatch;
  // Frames that other engines have received for this one.
  static constexpr unsigned kInboxSize = 1024;

  // What a device's links share. It must outlive them.
  struct Shared {
    const LinkInfo* info;
    std::span<const std::unique_ptr<Port>> ports;
    const PortMonitor* monitor;
    InterruptGate* gate;  // Null unless there is a memif.
    rte_mempool* pool;
    std::span<const std::unique_ptr<DpdkLink>> links;
  };

  // Without `externals` it copies every payload, and takes none of kDevice.
  DpdkLink(const Shared& shared, int engine, ExternalFrames* externals);
  ~DpdkLink() override;

  const LinkState& Poll(Instant now) override;
  void Send(std::span<wire::TxFrame> frames, Instant now) override;
  size_t Receive(std::span<wire::RxFrame> frames, Instant now) override;
  void Release() override;
  bool PrepareWait() override;
  void Wait(Duration timeout) override;
  void Wake() override;
  void AppendCounters(std::vector<NamedCounter>& out) const override;

 private:
  // Vector drivers round a request down to a multiple of this, even to none.
  static constexpr size_t kRxBurst = 8;

  enum class Counter {
    kTxFull,
    kTxDown,
    kTxOversize,
    kTxNoBuffer,
    kRxOversize,
    kRxInboxFull,
    kRxHandedOver,
    kTxZeroCopy,
    kTxFillers,
    kNeighbourAnswers,
    kCount,
  };

  struct Lane {
    uint16_t port = 0;
    bool is_memif = false;
    bool answers_neighbours = false;
    uint32_t max_frame = 0;
    size_t queued = 0;
    std::array<rte_mbuf*, kMaxBacklog + kMaxBatch> queue{};
  };

  rte_mbuf* BufferFor(const wire::TxFrame& frame, rte_mbuf* spare, Instant now);
  void Flush(PlaneSet planes, Instant now);
  void Reclaim(Instant now);
  void SendFillers(PlaneId plane);
  void Drop(Lane& lane, size_t keep, Counter reason);
  void SampleQueueDepth(Instant now);
  void FindUnattended(Instant now);
  void Gather(size_t limit);
  size_t ReceiveFrom(uint16_t queue, size_t limit);
  size_t ReceiveBurst(PlaneId plane, uint16_t queue, size_t limit);
  bool AnswerNeighbour(PlaneId plane, rte_mbuf* buffer);
  bool SetAside(rte_mbuf* buffer, uint16_t queue);
  void HandOver();
  void WakeRecipients();

  const Shared shared_;
  const uint16_t engine_;
  std::vector<Lane> lanes_;
  LinkState state_;
  PlaneSet backlogged_;
  Duration retry_interval_{};
  Instant next_retry_ = kNever;
  Instant next_sample_ = kLongAgo;

  ExternalFrames* const externals_;
  uint64_t externals_sent_ = 0;
  Instant next_reclaim_ = kLongAgo;

  // Received and not yet released. The engine has the first `lent_`.
  std::array<rte_mbuf*, kMaxBatch + kRxBurst> held_{};
  size_t held_count_ = 0;
  size_t lent_ = 0;
  bool more_to_gather_ = false;
  uint64_t missed_ = 0;  // The monitor's count, at the last Receive.
  // A bit for each other engine whose queues this one polls.
  uint32_t unattended_ = 0;
  Instant last_look_ = kLongAgo;
  // By engine: what this batch has for it, a bit if there is any, and a bit if
  // it has been given some and may need waking.
  std::vector<std::vector<rte_mbuf*>> outboxes_;
  uint32_t recipients_ = 0;
  uint32_t to_wake_ = 0;
  Counters<Counter> counters_;

  // Other engines use these.
  alignas(64) std::unique_ptr<rte_ring, void (*)(void*)> inbox_;
  alignas(64) std::atomic<bool> waiting_ = false;
  alignas(64) PollTimer timer_;
  QueueClaim claim_;
  size_t next_lane_ = 0;  // For whoever holds that.
};

}  // namespace mrc::dpdk

#endif  // MRC_LINK_DPDK_DPDK_LINK_H_
