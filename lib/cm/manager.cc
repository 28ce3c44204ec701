#include "cm/manager.h"

#include <fcntl.h>
#include <sys/epoll.h>

#include <span>

#include "base/error.h"
#include "cm/connection.h"
#include "cm/proxy.h"
#include "os/steady_clock.h"
#include "os/thread.h"

namespace mrc::cm {
namespace {

// How often deadlines are looked at.
constexpr Duration kTick = 500ms;

// The id whose destruction waits for the event's acknowledgement.
Id& SourceOf(const Event& event) {
  return *static_cast<Id*>(event.listen_id != nullptr ? event.listen_id
                                                      : event.id);
}

}  // namespace

// The core hooks fork when it is loaded. This comes later, so fork takes this
// lock before the core's, as the calls do.
Manager& Manager::Get() {
  static Manager* const manager = [] {
    pthread_atfork([] { Get().mutex.lock(); }, [] { Get().mutex.unlock(); },
                   [] { Get().AfterFork(); });
    return new Manager;
  }();
  return *manager;
}

// A child that kept the sockets would hide its parent's death from the peers.
void Manager::AfterFork() {
  std::construct_at(&mutex);
  for (auto& [key, id] : ids_) {
    id->socket = {};
    id->deadline = kNever;
    id->state = Id::State::kRefused;
  }
  epoll_ = {};
  devices = {};
  real_channel = nullptr;
}

absl::StatusOr<std::shared_ptr<Channel>> Manager::MakeChannel() {
  auto queue = api::EventQueue::Create();
  if (!queue.ok()) return queue.status();
  auto channel = std::make_shared<Channel>(*std::move(queue));
  return channels_[channel.get()] = channel;
}

absl::StatusOr<Id*> Manager::MakeId(std::shared_ptr<Channel> channel,
                                    rdma_port_space space) {
  auto id = std::make_unique<Id>();
  id->ps = space;
  id->qp_type =
      space == RDMA_PS_UDP || space == RDMA_PS_IPOIB ? IBV_QPT_UD : IBV_QPT_RC;
  if (absl::Status status = Migrate(*id, std::move(channel)); !status.ok())
    return status;
  rdma_cm_id* const key = id.get();
  return (ids_[key] = std::move(id)).get();
}

absl::StatusOr<Id*> Manager::MakeChild(Id& listener) {
  absl::StatusOr<Id*> child =
      MakeId(listener.synchronous ? nullptr : listener.events, listener.ps);
  if (!child.ok()) return child;
  (*child)->listener = &listener;
  (*child)->context = listener.context;
  (*child)->qp_type = listener.qp_type;
  (*child)->ack_timeout = listener.ack_timeout;
  return child;
}

absl::Status Manager::Migrate(Id& id, std::shared_ptr<Channel> channel) {
  const bool synchronous = channel == nullptr;
  if (synchronous) {
    auto made = MakeChannel();
    if (!made.ok()) return made.status();
    channel = *std::move(made);
  }
  if (id.events != nullptr) id.events->queue->Discard(id);
  if (id.synchronous) Forget(id.events.get());
  id.synchronous = synchronous;
  id.channel = channel.get();
  id.events = std::move(channel);
  for (size_t i = 0; i < id.pending.size(); ++i)
    id.events->queue->Push({.source = &id});
  return absl::OkStatus();
}

// After this it has no more events.
void Manager::Silence(Id& id) {
  id.socket = {};
  id.state = Id::State::kRefused;
  id.deadline = kNever;
  DropProxy(id);
  id.events->queue->Discard(id);
  id.pending.clear();
  std::vector<Id*> unknown;
  for (const auto& [key, other] : ids_) {
    if (other->listener == &id) unknown.push_back(other.get());
  }
  for (Id* child : unknown) Drop(*child);
}

void Manager::Drop(Id& id) {
  Silence(id);
  if (id.synchronous) Forget(id.events.get());
  ids_.erase(&id);
}

void Manager::Destroy(Id& id) {
  std::unique_lock lock(mutex);
  Silence(id);
  Acknowledge(std::exchange(id.event, nullptr));
  lock.unlock();
  id.AwaitAcknowledgements();
  lock.lock();
  Drop(id);
}

void Manager::Forget(rdma_event_channel* channel) {
  const auto node = channels_.extract(channel);
  const std::thread::id self = std::this_thread::get_id();
  if (!node.empty() && node.mapped()->fetcher.value_or(self) != self)
    deserted_ = node.mapped();
}

std::shared_ptr<Channel> Manager::Find(rdma_event_channel* channel) const {
  if (channel == deserted_.get()) return deserted_;
  const auto found = channels_.find(channel);
  return found != channels_.end() ? found->second : nullptr;
}

Id* Manager::Find(rdma_cm_id* id) const {
  const auto found = ids_.find(id);
  return found != ids_.end() ? found->second.get() : nullptr;
}

absl::StatusOr<rdma_cm_event*> Manager::Fetch(Channel& channel) {
  while (true) {
    const absl::StatusOr<api::Event> entry = channel.queue->Take();
    if (!entry.ok()) return entry.status();
    Id& id = *static_cast<Id*>(entry->source);
    const std::lock_guard lock(mutex);
    absl::Cleanup release = [&] { id.Acknowledge(1); };
    // It may have been migrated meanwhile, or be on its way to destruction.
    if (id.events.get() != &channel || id.pending.empty()) continue;
    std::unique_ptr<Event> event = std::move(id.pending.front());
    id.pending.pop_front();
    Id& about = *static_cast<Id*>(event->id);
    if (std::exchange(about.listener, nullptr) != nullptr) {
      about.context = id.context;
      if (!id.synchronous) Migrate(about, id.events).IgnoreError();
    }
    if (!about.is_proxy()) Connection(about).OnFetched(*event);
    rdma_cm_event* const key = event.get();
    fetched_[key] = std::move(event);
    channel.fetcher = std::this_thread::get_id();
    std::move(release).Cancel();
    return key;
  }
}

bool Manager::Acknowledge(rdma_cm_event* event) {
  const auto node = fetched_.extract(event);
  if (!node.empty()) SourceOf(*node.mapped()).Acknowledge(1);
  return !node.empty();
}

absl::Status Manager::Watch(int fd, Id* id) {
  if (!epoll_.valid()) {
    Descriptor epoll(epoll_create1(EPOLL_CLOEXEC));
    if (!epoll.valid()) return SystemError("epoll_create1");
    StartThread([this] { Serve(); }).detach();
    epoll_ = std::move(epoll);
  }
  epoll_event wanted{EPOLLIN | EPOLLOUT | EPOLLET,
                     {static_cast<rdma_cm_id*>(id)}};
  return epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &wanted) == 0
             ? absl::OkStatus()
             : SystemError("epoll_ctl");
}

void Manager::Serve() {
  pthread_setname_np(pthread_self(), "mrc-cm");
  std::unique_lock lock(mutex);
  const int epoll = epoll_.get();
  for (Instant next_tick = kLongAgo;;) {
    lock.unlock();
    std::array<epoll_event, 64> ready{};
    const int count =
        epoll_wait(epoll, ready.data(), ready.size(), kTick / 1ms);
    lock.lock();
    for (const epoll_event& one : std::span(ready).first(std::max(count, 0))) {
      // An id may have gone meanwhile.
      auto* const key = static_cast<rdma_cm_id*>(one.data.ptr);
      if (key == nullptr) RelayRealEvents();
      if (Id* id = Find(key)) Connection(*id).OnReady();
    }
    const Instant now = SteadyClock().Now();
    if (now < next_tick) continue;
    next_tick = now + kTick;
    for (auto next = ids_.begin(); next != ids_.end();) {
      Id& id = *next++->second;
      if (now >= id.deadline) Connection(id).OnDeadline();
    }
  }
}

}  // namespace mrc::cm
