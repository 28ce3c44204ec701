#include "os/sleeper.h"

#include <sys/eventfd.h>
#include <sys/socket.h>

#include "base/error.h"

namespace mrc::kernel {

absl::StatusOr<Sleeper> Sleeper::Create() {
  Descriptor event(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!event.valid()) return SystemError("eventfd");
  return Sleeper(std::move(event));
}

void Sleeper::Sleep(Duration timeout) {
  if (timeout <= 0ns) return;
  const timespec limit = {timeout / 1s, (timeout % 1s).count()};
  if (ppoll(watched_.data(), watched_.size(), &limit, nullptr) <= 0) return;
  if (watched_.front().revents != 0) {
    eventfd_t count = 0;
    eventfd_read(event_.get(), &count);
  }
  for (size_t i = 0; i < watched_.size(); ++i) {
    if ((watched_[i].revents & POLLERR) == 0 || errors_[i] == Errors::kKeep)
      continue;
    int error = 0;
    socklen_t size = sizeof error;
    getsockopt(watched_[i].fd, SOL_SOCKET, SO_ERROR, &error, &size);
  }
}

void Sleeper::Wake() const { eventfd_write(event_.get(), 1); }

absl::StatusOr<Sleepers> Sleepers::Create(int count) {
  Sleepers sleepers;
  for (int i = 0; i < count; ++i) {
    absl::StatusOr<Sleeper> sleeper = Sleeper::Create();
    if (!sleeper.ok()) return sleeper.status();
    sleepers.all_.push_back(*std::move(sleeper));
  }
  return sleepers;
}

}  // namespace mrc::kernel
