// Carries a ring's file from its writer to its reader, over a Unix socket.

#ifndef MRC_LINK_LOCAL_MAILBOX_H_
#define MRC_LINK_LOCAL_MAILBOX_H_

#include <cstdint>
#include <optional>
#include <utility>

#include "absl/status/statusor.h"
#include "link/local/host_directory.h"
#include "os/descriptor.h"

namespace mrc {

// One for each engine. No call blocks.
class Mailbox {
 public:
  struct Sender {
    uint32_t host = 0;
    uint32_t generation = 0;
  };
  struct Letter {
    Sender sender;
    Descriptor file;
  };
  enum class Delivery : uint8_t { kDone, kTryAgain, kNobodyThere };

  // `directory` must outlive the result.
  static absl::StatusOr<Mailbox> Open(const HostDirectory& directory,
                                      int engine);
  Mailbox(Mailbox&&) = default;
  ~Mailbox();

  // Does not ring the doorbell.
  Delivery Post(int host, int engine, const Descriptor& file);

  // Whether anything was posted since the last call. Makes no system call.
  bool TakeNotice() {
    const uint32_t now = mail_.load(std::memory_order_acquire);
    return std::exchange(noticed_, now) != now;
  }
  bool HasNotice() const {
    return mail_.load(std::memory_order_relaxed) != noticed_;
  }
  // The oldest letter, which stays until Pop. Its file is not valid if this
  // process has no descriptor to spare.
  std::optional<Letter> Peek();
  void Pop();

 private:
  Mailbox(const HostDirectory& directory, int engine, Descriptor socket);

  const HostDirectory& directory_;
  int engine_;
  Descriptor socket_;
  const std::atomic<uint32_t>& mail_;
  uint32_t noticed_;
};

}  // namespace mrc

#endif  // MRC_LINK_LOCAL_MAILBOX_H_
