// Sleeps until a descriptor is readable, or another thread says so.

#ifndef MRC_OS_SLEEPER_H_
#define MRC_OS_SLEEPER_H_

#include <poll.h>

#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "base/time.h"
#include "os/descriptor.h"

namespace mrc::kernel {

// It uses ppoll. An epoll set would be told of every frame, also while nobody
// sleeps.
class Sleeper {
 public:
  static absl::StatusOr<Sleeper> Create();

  // A socket's pending error ends every sleep at once, until it is read.
  enum class Errors { kClear, kKeep };

  // Not during a Sleep.
  void Watch(int fd, Errors errors = Errors::kClear) {
    watched_.push_back({fd, POLLIN, 0});
    errors_.push_back(errors);
  }

  // From one thread at a time. May return early.
  void Sleep(Duration timeout);
  // Ends the present Sleep, or else the next. From any thread.
  void Wake() const;

 private:
  explicit Sleeper(Descriptor event) : event_(std::move(event)) {
    Watch(event_.get());
  }

  Descriptor event_;
  std::vector<pollfd> watched_;
  std::vector<Errors> errors_;
};

// One for each engine of a device.
class Sleepers {
 public:
  static absl::StatusOr<Sleepers> Create(int count);

  Sleeper& operator[](int engine) { return all_[engine]; }
  void WakeAll() const {
    for (const Sleeper& sleeper : all_) sleeper.Wake();
  }

 private:
  std::vector<Sleeper> all_;
};

}  // namespace mrc::kernel

#endif  // MRC_OS_SLEEPER_H_
