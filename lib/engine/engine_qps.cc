// The engine: what a program does to its QPs and regions, and asks about them.

#include <bit>
#include <cerrno>
#include <iterator>
#include <new>
#include <utility>

#include "base/error.h"
#include "base/make_room.h"
#include "engine/engine.h"

namespace mrc {
namespace {

absl::Status Expect(const Qp& qp, QpState state, const char* name) {
  if (qp.state() == state) return absl::OkStatus();
  return Error(EINVAL, "this change needs a QP in the ", name, " state",
               qp.error().empty() ? "" : "; ", qp.error());
}

EngineQp& EntryOf(Qp& qp) { return static_cast<EngineQp&>(qp); }

}  // namespace

void Engine::AddRegion(uint32_t key, const Region& region) {
  context_.regions.Add(key, region);
}

void Engine::RemoveRegion(uint32_t key) { context_.regions.Remove(key); }

void Engine::UseGpus(LatePlacer& placer, LateReader& reader) {
  context_.placer = &placer;
  context_.reader = &reader;
}

Engine::Fence Engine::TakeFence() const {
  return {context_.externals_sent,
          context_.placer != nullptr ? context_.placer->Submitted() : 0,
          context_.reader != nullptr ? context_.reader->Requested() : 0};
}

bool Engine::Passed(const Fence& fence) const {
  return context_.externals_released >= fence.externals &&
         (fence.placements == 0 ||
          context_.placer->Finished() >= fence.placements) &&
         (fence.reads == 0 || context_.reader->Finished() >= fence.reads);
}

absl::StatusOr<Qp*> Engine::CreateQp(const QueueConfig& config,
                                     QpOutputs outputs) {
  if (qps_.size() == kMaxQps) {
    return Error(ENOMEM, "an engine has at most ", kMaxQps,
                 " QPs; destroy some, or configure more engines");
  }
  // What a turn needs for each QP, so that it cannot run out of memory there.
  const size_t most_qps = std::bit_ceil(qps_.size() + 1);
  touched_.reserve(most_qps);
  waiting_.reserve(most_qps);
  qp_timers_.Reserve(most_qps);
  peer_timers_.Reserve(most_qps);
  peer_order_.reserve(most_qps);
  completions_.reserve(2 * size_t{config.send_depth});
  MakeRoom(qps_);

  // Numbers go round the whole block, so that late packets find no new QP.
  Qpn qpn;
  do {
    qpn =
        Qpn::InBlock(options_.info.first_block + options_.index, next_index_++);
    ++numbers_used_;
  } while (qps_.contains(qpn.value()) || qpn.low16() == Qpn::kLoopIndex);

  // Once they have gone round, this must differ from the earlier QP's.
  const uint32_t generation =
      numbers_used_ > Qpn::kBlockSize ? 1 + random_.Below(1 << 15) : 0;
  auto qp = std::make_unique<EngineQp>(context_, qpn, config, generation);
  qp->outputs = std::move(outputs);
  qp->outputs.send_cq->AddEngine(options_.index);
  qp->outputs.receive_cq->AddEngine(options_.index);
  return (qps_[qpn.value()] = std::move(qp)).get();
}

void Engine::DestroyQp(Qp& qp) {
  Reset(qp);
  retired_counters_ += qp.counters();
  last_addressed_ = nullptr;
  qps_.erase(qp.qpn().value());
}

absl::Status Engine::Init(Qp& qp) {
  absl::Status status = Expect(qp, QpState::kReset, "RESET");
  if (status.ok()) qp.Init();
  return status;
}

absl::Status Engine::Connect(Qp& qp, const ConnectConfig& config) {
  if (absl::Status status = Expect(qp, QpState::kInit, "INIT"); !status.ok()) {
    return status;
  }
  const PeerKey key = KeyFor(config);
  if (config.peer.is_v4() != key.source.is_v4()) {
    return Error(EINVAL, "peer ", config.peer.ToString(), " and this device, ",
                 key.source.ToString(), ", differ in IP version");
  }
  if (config.mtu > options_.info.max_mtu) {
    return Error(EINVAL, "path MTU ", config.mtu, " is above the ports' ",
                 options_.info.max_mtu);
  }
  const wire::DscpMap& dscp = context_.settings.dscp;
  if (parse_options_.trim_by_dscp_alone &&
      (config.data_dscp == dscp.trimmed ||
       config.data_dscp == dscp.trimmed_last_hop)) {
    return Error(EINVAL, "DSCP ", *config.data_dscp,
                 " marks trimmed packets under MRC_STRICT; choose another "
                 "traffic class, or other code points in [device.dscp]");
  }

  if ((PlaneSet::FirstN(options_.info.planes) - config.unused_planes).empty()) {
    return Error(EINVAL, "the QP is to leave every plane unused");
  }

  context_.now = options_.clock->Now();
  // All that may run out of memory comes before any change that counts.
  MakeRoom(sources_).insert(key.source);
  const bool known = MakeRoom(peers_).contains(key);
  std::unique_ptr<EnginePeer> fresh = known ? nullptr : NewPeer(key);
  if (!known) Steer(*fresh);
  link_.OnConnect(key.source, config.peer, config.peer_qpn, context_.now);
  if (!known) options_.peer_ports->Add(key.address);

  std::unique_ptr<EnginePeer>& peer = peers_[key];
  if (!known) {
    peer = std::move(fresh);
    peer_order_.push_back(peer.get());
    UpdateCarrier(*peer);
    if (endpoint_.AnyPortDown()) endpoint_.SetCarrier(endpoint_.carrier());
  }
  ++peer->qp_count;
  EntryOf(qp).peer = peer.get();
  qp.Connect(*peer, config);
  context_.frames.Flush();
  return absl::OkStatus();
}

absl::Status Engine::StartSending(Qp& qp, const SendConfig& config) {
  absl::Status status = Expect(qp, QpState::kConnected, "RTR");
  if (status.ok()) qp.StartSending(config);
  return status;
}

void Engine::Reset(Qp& qp) {
  EngineQp& entry = EntryOf(qp);
  if (std::exchange(entry.touched, false)) std::erase(touched_, &entry);
  if (std::exchange(entry.waiting, false)) std::erase(waiting_, &entry);
  qp_timers_.Cancel(entry);
  context_.now = options_.clock->Now();
  qp.Reset();
  context_.frames.Flush();
  entry.outputs.send_cq->Purge(qp.qpn());
  entry.outputs.receive_cq->Purge(qp.qpn());
  if (entry.peer == nullptr) return;

  scheduler_.Remove(entry);
  EnginePeer& peer = *std::exchange(entry.peer, nullptr);
  if (peer.prober_qp == &entry) peer.prober_qp = nullptr;
  if (--peer.qp_count != 0) {
    scheduler_.Update(peer);
    return;
  }
  try {
    Merge(peer.health.Report().planes, retired_planes_);
  } catch (const std::bad_alloc&) {
    // Its traffic drops out of the totals.
  }
  peer_timers_.Cancel(peer);
  std::erase(peer_order_, &peer);
  const PeerKey key = peer.key;
  peers_.erase(key);
  options_.peer_ports->Remove(key.address);
  if (FindPeer(key.address) == nullptr) link_.OnPeerGone(key.address);
}

void Engine::Fail(Qp& qp) {
  qp.Fail("the program moved it to the error state");
  Touch(EntryOf(qp));
  SettleTouched();
  context_.frames.Flush();
}

PostResult Engine::PostSend(Qp& qp, const SendRequest& request) {
  Touch(EntryOf(qp));
  return qp.PostSend(request);
}

PostResult Engine::PostReceive(Qp& qp, const ReceiveRequest& request) {
  if (qp.AwaitsReceive()) Touch(EntryOf(qp));
  return qp.PostReceive(request);
}

void Engine::AppendCounters(std::vector<NamedCounter>& out) const {
  QpCounters total = retired_counters_;
  for (const auto& [qpn, qp] : qps_) total += qp->counters();
  AppendNamed(total, out);

  static constexpr const char* kNames[] = {
      "dropped_not_mrc",       "dropped_malformed",  "dropped_bad_icrc",
      "dropped_wrong_address", "dropped_wrong_pkey", "dropped_unknown_qp",
      "endpoint_requests",     "endpoint_responses"};
  static_assert(std::size(kNames) == decltype(counters_)::kSize);
  for (size_t i = 0; i < std::size(kNames); ++i) {
    out.push_back({kNames[i], counters_[static_cast<EngineCounter>(i)]});
  }
  link_.AppendCounters(out);
}

void Engine::AddPlaneTraffic(std::vector<PathReport>& total) const {
  Merge(retired_planes_, total);
  for (const EnginePeer* peer : peer_order_) {
    Merge(peer->health.Report().planes, total);
  }
}

PeerReport Engine::Report(const IpAddress& peer) const {
  const EnginePeer* found = FindPeer(peer);
  return found == nullptr ? PeerReport{} : found->health.Report();
}

}  // namespace mrc
