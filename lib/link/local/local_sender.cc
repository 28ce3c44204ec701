#include "link/local/local_sender.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/make_room.h"
#include "engine/link.h"
#include "fabric/address_plan.h"

namespace mrc {
namespace {

// What one engine's rings may hold together, until each is of the least size.
constexpr size_t kRingBudget = 3 * size_t{RingHeader::kMostCapacity};
// For each ring that waits.
constexpr Duration kOfferRetry = 1ms;
// After running out of memory or descriptors.
constexpr Duration kConnectRetry = 100ms;

}  // namespace

LocalSender::LocalSender(const HostDirectory& directory, Mailbox& mailbox,
                         const Logger& logger)
    : directory_(directory), mailbox_(mailbox), logger_(logger) {
  batch_.reserve(kMaxBatch);
}

void LocalSender::Send(std::span<const wire::TxFrame> frames, Instant now) {
  std::pair<int, int> last = {-1, -1};
  Channel* channel = nullptr;
  for (const wire::TxFrame& frame : frames) {
    externals_ += frame.kind == wire::PayloadKind::kExternal ? 1 : 0;
    const std::pair<int, int> to = {fabric::HostOfMac(frame.header),
                                    frame.dest_qpn().engine()};
    if (to != last) {
      channel = ChannelTo(to.first, to.second, now);
      last = to;
    }
    if (channel == nullptr) {
      ++no_host_drops_;
    } else if (!channel->ring->Append(frame)) {
      ++ring_full_drops_;
    }
  }
  for (Channel* used : batch_) {
    used->ring->Publish();
    used->in_batch = false;
    RingDoorbell(*used);
  }
  batch_.clear();
}

LocalSender::Channel* LocalSender::ChannelTo(int host, int engine,
                                             Instant now) {
  if (host >= HostDirectory::kMaxHosts) return nullptr;
  const HostEntry& entry = directory_.entry(host);
  const uint32_t generation = entry.generation.load(std::memory_order_acquire);
  if (!HostEntry::IsUp(generation)) return nullptr;

  Channel& channel = FindOrAdd(host, engine);
  if (channel.in_batch) return &channel;
  DropIfMissized(channel);
  if (channel.generation != generation) Connect(channel, generation, now);
  if (!channel.ring) return nullptr;
  channel.in_batch = true;
  batch_.push_back(&channel);
  return &channel;
}

LocalSender::Channel& LocalSender::FindOrAdd(int host, int engine) {
  if (std::cmp_greater_equal(engine, directory_.entry(host).engine_count.load(
                                         std::memory_order_relaxed))) {
    engine = 0;
  }
  const int key = host * kMaxEngines + engine;
  if (const auto found = channels_.find(key); found != channels_.end()) {
    return *found->second;
  }
  Channel& channel = *MakeRoom(channels_)
                          .emplace(key, std::make_unique<Channel>())
                          .first->second;
  channel.host = host;
  channel.engine = engine;
  // It grows only in a sweep, so that a peer that comes and goes costs little.
  if (FairCapacity() < ring_capacity_) {
    ring_capacity_ = FairCapacity();
    for (auto& [unused, other] : channels_) DropIfMissized(*other);
  }
  return channel;
}

uint32_t LocalSender::FairCapacity() const {
  const size_t share = kRingBudget / std::max<size_t>(channels_.size(), 1);
  return static_cast<uint32_t>(std::clamp<size_t>(std::bit_floor(share),
                                                  RingHeader::kLeastCapacity,
                                                  RingHeader::kMostCapacity));
}

void LocalSender::DropIfMissized(Channel& channel) const {
  // No frame of the next ring can overtake one of a ring that is empty.
  if (channel.ring && channel.ring->capacity() != ring_capacity_ &&
      !channel.in_batch && channel.ring->drained()) {
    channel.ring.reset();
    channel.generation = 0;
  }
}

void LocalSender::Expect(int host, int engine) {
  FindOrAdd(host, engine).expected = true;
}

void LocalSender::Forget(int host) {
  for (int engine = 0; engine < kMaxEngines; ++engine) {
    const auto found = channels_.find(host * kMaxEngines + engine);
    if (found != channels_.end()) found->second->expected = false;
  }
}

void LocalSender::Connect(Channel& channel, uint32_t generation, Instant now) {
  channel.ring.reset();
  channel.unsent_file = Descriptor();
  if (now < next_connect_) return;
  absl::StatusOr<Descriptor> file = RingMemory::CreateFile(ring_capacity_);
  absl::StatusOr<RingWriter> ring =
      file.ok() ? RingWriter::Map(*file) : file.status();
  if (!ring.ok()) {
    logger_.Log(LogLevel::kError, "dropping frames to host ", channel.host,
                ": ", ring.status().message());
    next_connect_ = now + kConnectRetry;
    return;
  }
  channel.generation = generation;
  channel.ring.emplace(*std::move(ring));
  channel.unsent_file = *std::move(file);
  Offer(channel, now);
}

void LocalSender::Offer(Channel& channel, Instant now) {
  next_retry_ = std::min(next_retry_, now + kOfferRetry);
  switch (mailbox_.Post(channel.host, channel.engine, channel.unsent_file)) {
    case Mailbox::Delivery::kTryAgain:
      return;
    case Mailbox::Delivery::kNobodyThere:
      channel.ring.reset();
      break;
    case Mailbox::Delivery::kDone:
      RingDoorbell(channel);
      break;
  }
  channel.unsent_file = Descriptor();
}

void LocalSender::RetryOffers(Instant now) {
  int waiting = 0;
  for (auto& [key, channel] : channels_) {
    if (channel->unsent_file.valid()) Offer(*channel, now);
    waiting += channel->unsent_file.valid() ? 1 : 0;
  }
  next_retry_ = waiting == 0 ? kNever : now + waiting * kOfferRetry;
}

void LocalSender::RingDoorbell(const Channel& channel) const {
  directory_.entry(channel.host).engines[channel.engine].doorbell.Ring();
}

void LocalSender::Sweep() {
  for (auto& [key, channel] : channels_) {
    if (!channel->ring) continue;
    const uint32_t frames = channel->ring->frames_written();
    if (std::exchange(channel->frames_at_sweep, frames) == frames &&
        !directory_.IsAlive(channel->host, channel->generation)) {
      channel->ring.reset();
      channel->unsent_file = Descriptor();
    }
  }
  absl::erase_if(channels_, [](const auto& entry) {
    return !entry.second->ring && !entry.second->expected;
  });
  ring_capacity_ = FairCapacity();
  for (auto& [key, channel] : channels_) DropIfMissized(*channel);
}

void LocalSender::AppendCounters(std::vector<NamedCounter>& out) const {
  out.push_back({"link_no_host_drops", no_host_drops_});
  out.push_back({"link_ring_full_drops", ring_full_drops_});
}

}  // namespace mrc
