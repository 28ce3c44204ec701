#include "os/process_lock.h"

#include <fcntl.h>
#include <pthread.h>

#include <cerrno>
#include <mutex>

#include "base/error.h"

namespace mrc {
namespace {

// While it is held, fork waits.
std::mutex& ForkGate() {
  static std::mutex gate;
  return gate;
}

[[gnu::constructor]] void HookForkGate() {
  const auto unlock = [] { ForkGate().unlock(); };
  pthread_atfork([] { ForkGate().lock(); }, unlock, unlock);
}

struct flock LockOn(int byte) {
  struct flock lock {};
  lock.l_type = F_WRLCK;
  lock.l_whence = SEEK_SET;
  lock.l_start = byte;
  lock.l_len = 1;
  return lock;
}

}  // namespace

absl::StatusOr<ProcessLock> ProcessLock::Take(const Descriptor& folder,
                                              const char* name, int byte) {
  // Until the descriptor is closed, another thread's child would inherit it.
  const std::lock_guard no_fork(ForkGate());
  const Descriptor file(
      openat(folder.get(), name, O_RDWR | O_NOFOLLOW | O_CLOEXEC));
  struct flock lock = LockOn(byte);
  if (!file.valid() || fcntl(file.get(), F_OFD_SETLK, &lock) != 0) {
    return SystemError(name);
  }
  Mapping<std::byte> anchor = MapShared<std::byte>(file);
  if (!anchor || madvise(anchor.get(), 1, MADV_DONTFORK) != 0) {
    return SystemError(name);
  }
  return ProcessLock(std::move(anchor));
}

bool ProcessLock::IsHeld(const Descriptor& file, int byte) {
  struct flock lock = LockOn(byte);
  return fcntl(file.get(), F_OFD_GETLK, &lock) != 0 || lock.l_type != F_UNLCK;
}

}  // namespace mrc
