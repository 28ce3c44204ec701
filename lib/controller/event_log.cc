#include "controller/event_log.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cerrno>
#include <climits>

#include "base/error.h"
#include "controller/answer_check.h"
#include "controller/archive.h"
#include "controller/other_users.h"
#include "os/steady_clock.h"

namespace mrc::control {
namespace {

// A writer that takes longer over one event has died.
constexpr Duration kWriterPatience = 200ms;

std::string LogName() { return absl::StrCat("events-", kFormatVersion); }

}  // namespace

absl::StatusOr<EventLog> EventLog::Open(const StateFolder& folder) {
  const std::string name = LogName();
  const Descriptor file(openat(folder.folder().get(), name.c_str(),
                               O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC,
                               0600));
  if (file.valid() &&
      (errno = posix_fallocate(file.get(), 0, sizeof(Ring))) == 0) {
    if (Mapping<Ring> ring = MapShared<Ring>(file))
      return EventLog(std::move(ring));
  }
  return SystemError(absl::StrCat("cannot open ", folder.path(), "/", name));
}

std::optional<EventLog> EventLog::Copy(const StateFolder& folder) {
  const Descriptor file = OpenOwnersFile(folder.folder(), LogName());
  void* memory = mmap(nullptr, sizeof(Ring), PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return std::nullopt;
  Mapping<Ring> ring(static_cast<Ring*>(memory));
  if (read(file.get(), memory, sizeof(Ring)) != sizeof(Ring))
    return std::nullopt;
  return EventLog(std::move(ring));
}

void EventLog::Publish(PathEvent event) const {
  event.unix_time_ns =
      Duration(std::chrono::system_clock::now().time_since_epoch()).count();
  event.pid = pid_;
  const uint64_t index = ring_->claimed++;
  Slot& slot = ring_->slots[index % kCapacity];
  slot.number = 0;
  std::atomic_thread_fence(std::memory_order_release);
  slot.event = event;
  slot.number = index + 1;
  if (ring_->awaited != 0) Wake();
}

EventLog::Cursor EventLog::Oldest() const {
  const uint64_t end = ring_->claimed;
  return {end - std::min(end, kCapacity)};
}

std::optional<PathEvent> EventLog::Read(Cursor& cursor) const {
  if (const uint64_t oldest = Oldest().next; cursor.next < oldest) {
    cursor = {oldest, cursor.missed + oldest - cursor.next};
  }
  for (; cursor.next < ring_->claimed; ++cursor.next, ++cursor.missed) {
    const Slot& slot = ring_->slots[cursor.next % kCapacity];
    if (slot.number == cursor.next + 1) {
      const PathEvent event = slot.event;
      std::atomic_thread_fence(std::memory_order_acquire);
      if (slot.number == cursor.next + 1 && IsSound(event)) {
        cursor = {cursor.next + 1, cursor.missed};
        return event;
      }
    } else if (cursor.next >= Oldest().next) {
      const Instant now = SteadyClock().Now();
      if (!cursor.stuck_since) cursor.stuck_since = now;
      if (now - *cursor.stuck_since < kWriterPatience) break;
    }
    cursor.stuck_since.reset();
  }
  return std::nullopt;
}

void EventLog::Wait(const Cursor& cursor, Duration timeout) const {
  ring_->awaited = 1;
  if (cursor.next < ring_->claimed) {
    if (!cursor.stuck_since) return;
    timeout = std::min<Duration>(timeout, 1ms);
  }
  const timespec limit = {timeout / 1s, (timeout % 1s).count()};
  syscall(SYS_futex, &ring_->awaited, FUTEX_WAIT, 1, &limit);
}

void EventLog::Wake() const {
  ring_->awaited = 0;
  syscall(SYS_futex, &ring_->awaited, FUTEX_WAKE, INT_MAX);
}

}  // namespace mrc::control
