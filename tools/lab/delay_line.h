// Holds the frames that a delay or a rate limit makes wait, and sends them on.

#ifndef MRC_LAB_DELAY_LINE_H_
#define MRC_LAB_DELAY_LINE_H_

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "base/time.h"
#include "lab/switch_tables.h"
#include "os/descriptor.h"
#include "os/watch_thread.h"

struct ring_buffer;

namespace mrc::lab {

class DelayLine {
 public:
  // The caller must be in the switches' network namespace.
  static absl::StatusOr<std::unique_ptr<DelayLine>> Start(int held_frames);

  // Frames for which there was no room.
  uint64_t overflowed() const { return overflowed_; }
  // Discards the frames that wait, soon.
  void Flush();

 private:
  struct Frame {
    int port;
    std::vector<uint8_t> bytes;
  };

  DelayLine();

  void Hold(const HeldFrame& frame);
  // Returns the time until the next frame is due.
  Duration Step();

  Descriptor socket_;
  std::unique_ptr<ring_buffer, void (*)(ring_buffer*)> ring_;
  // Frames that are due together keep their order.
  std::multimap<Instant, Frame> waiting_;
  bool has_priority_ = false;
  std::atomic<bool> flush_ = false;
  std::atomic<uint64_t> overflowed_ = 0;
  std::optional<kernel::WatchThread> thread_;
};

}  // namespace mrc::lab

#endif  // MRC_LAB_DELAY_LINE_H_
