// The loop that joins QPs, queues, memory and a link.

#ifndef MRC_ENGINE_ENGINE_H_
#define MRC_ENGINE_ENGINE_H_

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "engine/completion_queue.h"
#include "engine/endpoint_service.h"
#include "engine/link.h"
#include "engine/peer_ports.h"
#include "engine/probe_runner.h"
#include "engine/scheduler.h"
#include "engine/timer_heap.h"
#include "transport/qp.h"

namespace mrc {

namespace share {
class Steering;
struct PathEvent;
}  // namespace share

// What an engine counts besides its QPs' counters: frames that reached no QP.
enum class EngineCounter : uint8_t {
  kNotMrc,
  kMalformed,
  kBadIcrc,
  kWrongAddress,  // Not to us, or not from the QP's peer.
  kWrongPkey,     // Also that of an earlier connection.
  kUnknownQp,     // No such QP, or one that is not connected.
  kEndpointRequests,
  kEndpointResponses,
  kCount,
};

// Single-threaded. It starts no thread and reads only the clock that it is
// given, so it runs the same under virtual time.
class Engine : private FrameSink {
 public:
  static constexpr size_t kMaxQps = Qpn::kBlockSize / 2;

  // What the pointers refer to must outlive the engine.
  struct Options {
    TransportSettings settings{};
    LinkInfo info{};
    Link* link = nullptr;
    const Clock* clock = nullptr;
    PeerPorts* peer_ports = nullptr;  // Shared by the engines of a device.
    LatePlacer* placer = nullptr;     // Needed only for late regions.
    AccessGuard* guard = nullptr;     // Without one, a fault is not caught.
    int index = 0;                    // Within the device.
    uint64_t seed = 0;
    // How many early packets the QPs that place in order may hold together.
    size_t max_held_packets = 4096;
    Logger logger{};
    std::function<void(PlaneSet)> on_carrier{};
    std::function<void()> on_network_change{};  // See LinkState.
    std::function<void(const share::PathEvent&)> on_path_event{};
  };

  // Work that the link or a GPU may still be doing for us.
  struct Fence {
    uint64_t externals = 0;
    uint64_t placements = 0;
    LateReader::Ticket reads = 0;
  };

  explicit Engine(Options options);
  ~Engine() override;

  // One pass: receive, reply, run timers, send, complete. Returns whether any
  // frame came or went. Running out of memory loses frames or fails a QP, and
  // throws nothing.
  bool Turn();
  // Only sends and completes: for use after a post.
  bool Transmit();
  // When Turn is due if no frame arrives. In the past, if it is due now.
  Instant NextDeadline() const;
  Instant last_turn() const { return context_.now; }

  // Once, before the first region on a GPU. Both must outlive the engine.
  void UseGpus(LatePlacer& placer, LateReader& reader);

  // A region that has been removed, or the buffers of a QP that has been reset
  // or destroyed, may be touched until a fence taken afterwards has passed.
  void AddRegion(uint32_t key, const Region& region);
  void RemoveRegion(uint32_t key);
  Fence TakeFence() const;
  bool Passed(const Fence& fence) const;

  absl::StatusOr<Qp*> CreateQp(const QueueConfig& config, QpOutputs outputs);
  void DestroyQp(Qp& qp);

  // These are described at DeviceQp. A post sends nothing until Transmit.
  absl::Status Init(Qp& qp);
  absl::Status Connect(Qp& qp, const ConnectConfig& config);
  absl::Status StartSending(Qp& qp, const SendConfig& config);
  void Reset(Qp& qp);
  void Fail(Qp& qp);
  PostResult PostSend(Qp& qp, const SendRequest& request);
  PostResult PostReceive(Qp& qp, const ReceiveRequest& request);

  const Counters<EngineCounter>& counters() const { return counters_; }
  // The totals of all QPs, the engine's counters and the link's.
  void AppendCounters(std::vector<NamedCounter>& out) const;
  // Adds the traffic of each plane, to all peers past and present.
  void AddPlaneTraffic(std::vector<PathReport>& total) const;
  // Empty unless a QP is connected to `peer`.
  PeerReport Report(const IpAddress& peer) const;

  // For a controller, in engine_control.cc. A description takes little time, so
  // that the lock can be given up between two; it is empty if its subject has
  // gone.
  void Steer(std::shared_ptr<const share::Steering> steering);
  ProbeRunner& probe_runner() { return probe_runner_; }
  std::vector<Qpn> ListQps() const;
  std::vector<PeerKey> ListPeers() const;
  std::optional<share::QpStatus> Describe(Qpn qpn) const;
  std::optional<share::PeerStatus> Describe(const PeerKey& key) const;

 private:
  void Send(std::span<wire::TxFrame> frames) override;

  bool OnNoMemory();
  void PollLink();
  Instant NextPeerPortsLook() const;
  void UpdateCarrier(EnginePeer& peer);
  PeerKey KeyFor(const ConnectConfig& config) const;
  std::unique_ptr<EnginePeer> NewPeer(const PeerKey& key);
  // Any of those to that host, or null.
  EnginePeer* FindPeer(const IpAddress& address) const;
  void Steer(EnginePeer& peer);
  void ReportChanges(EnginePeer& peer);
  size_t ReceiveBatch();
  std::optional<EngineCounter> Accept(const wire::RxFrame& frame);
  bool AcceptHandshake(const wire::Packet& packet);
  EngineCounter AcceptEndpointOp(const wire::Packet& packet);
  void RunTimers();
  void SendData();

  void Touch(EngineQp& qp);
  void SettleTouched();
  void SetTimer(EnginePeer& peer);
  void Settle(EngineQp& qp);
  bool Publish(EngineQp& qp);

  const Options options_;
  Link& link_;
  wire::ParseOptions parse_options_;
  AccessGuard idle_guard_;
  TransportContext context_;
  EndpointService endpoint_;

  absl::flat_hash_map<PeerKey, std::unique_ptr<EnginePeer>> peers_;
  absl::flat_hash_map<uint32_t, std::unique_ptr<EngineQp>> qps_;
  EngineQp* last_addressed_ = nullptr;      // Frames come in runs for one QP.
  absl::flat_hash_set<IpAddress> sources_;  // That QPs have had.
  // A hash table's order differs from run to run.
  std::vector<EnginePeer*> peer_order_;
  Random random_;
  uint16_t next_index_;
  uint64_t numbers_used_ = 0;

  std::shared_ptr<const share::Steering> steering_;
  PlaneSet enabled_ports_ = PlaneSet::FirstN(kMaxPlanes);
  PlaneSet open_ports_ = enabled_ports_;
  PlaneSet ports_up_ = PlaneSet::FirstN(options_.info.planes);
  ProbeRunner probe_runner_;

  Scheduler scheduler_;
  int send_budget_ = kMaxBatch;  // For each turn: a whole number of bursts.
  TimerHeap<EngineQp> qp_timers_;
  TimerHeap<EnginePeer> peer_timers_;
  // QPs that something has happened to since SettleTouched.
  std::vector<EngineQp*> touched_;
  // QPs that wait for a GPU, or for the link to release a buffer.
  std::vector<EngineQp*> waiting_;

  const LinkState* link_state_ = nullptr;
  PlaneSet carrier_;               // As the link had it when it gave its room.
  Instant rest_until_ = kLongAgo;  // After running out of memory.
  uint64_t frames_sent_ = 0;
  uint64_t frames_at_poll_ = 0;
  uint32_t network_version_ = 0;
  uint64_t peer_ports_version_ = 0;
  Instant peer_ports_expiry_ = kNever;
  Instant next_peer_ports_look_ = kLongAgo;
  std::array<wire::RxFrame, kMaxBatch> received_;
  wire::Packet packet_;
  std::vector<Completion> completions_;
  Counters<EngineCounter> counters_;
  QpCounters retired_counters_;
  std::vector<PathReport> retired_planes_;
};

}  // namespace mrc

#endif  // MRC_ENGINE_ENGINE_H_
