#include "link/dpdk/memif_listener.h"

#include <fcntl.h>
#include <rte_ethdev.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <optional>

#include "absl/strings/numbers.h"
#include "base/error.h"
#include "link/dpdk/interrupt_handle.h"
#include "link/dpdk/memif.h"
#include "os/descriptor.h"

namespace mrc::dpdk {
namespace {

bool IsListeningOn(int fd, const std::string& socket) {
  int listening = 0;
  socklen_t size = sizeof listening;
  if (getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listening, &size) != 0 ||
      listening == 0) {
    return false;
  }
  sockaddr_un address{};
  size = sizeof address - 1;
  if (getsockname(fd, reinterpret_cast<sockaddr*>(&address), &size) != 0 ||
      address.sun_family != AF_UNIX) {
    return false;
  }
  const bool abstract = address.sun_path[0] == '\0';
  return socket == address.sun_path + (abstract ? 1 : 0);
}

std::optional<int> FindListener(const std::string& socket) {
  std::error_code error;
  for (std::filesystem::directory_iterator entry("/proc/self/fd", error), end;
       entry != end; entry.increment(error)) {
    int fd = -1;
    if (absl::SimpleAtoi(entry->path().filename().string(), &fd) &&
        IsListeningOn(fd, socket)) {
      return fd;
    }
  }
  return std::nullopt;
}

// A driver's callback cannot be removed, so its descriptor has to stay open. It
// becomes one that is never ready.
int OpenSilent() { return eventfd(0, EFD_CLOEXEC); }

// The connection had the lowest free number, so it is among the lowest now,
// unless another thread has taken it in the moment since.
void FillClosedDescriptors(void* /*guard*/) {
  std::array<int, 16> lowest;
  for (int& fd : lowest) fd = OpenSilent();
  for (const int fd : lowest) {
    // This removes nothing, and succeeds only if the EAL watches the number.
    if (fd >= 0 &&
        rte_intr_callback_unregister(InterruptHandle(fd).get(),
                                     FillClosedDescriptors, nullptr) != 0) {
      close(fd);
    }
  }
}

}  // namespace

absl::StatusOr<std::unique_ptr<HangUpGuard>> HangUpGuard::Create(
    const std::string& socket) {
  const std::optional<int> listener = FindListener(socket);
  if (!listener) {
    return Error(
        EINVAL, "the memif driver does not listen on ", socket,
        ", as this process has a client for it; open the server first");
  }
  std::unique_ptr<HangUpGuard> guard(new HangUpGuard(*listener));
  if (rte_intr_callback_register(InterruptHandle(*listener).get(),
                                 FillClosedDescriptors, guard.get()) != 0) {
    return Error(ENOMEM, "DPDK has no memory for an interrupt callback");
  }
  return guard;
}

HangUpGuard::~HangUpGuard() {
  rte_intr_callback_unregister(InterruptHandle(listener_).get(),
                               FillClosedDescriptors, this);
}

void CloseAbandonedListener(const std::string& socket) {
  for (uint16_t id = 0; id < RTE_MAX_ETHPORTS; ++id) {
    const std::optional<Memif> other = Memif::Of(id);
    if (other && other->socket == socket) return;
  }
  if (const std::optional<int> listener = FindListener(socket)) {
    const Descriptor silent(OpenSilent());
    dup3(silent.get(), *listener, O_CLOEXEC);
  }
}

}  // namespace mrc::dpdk
