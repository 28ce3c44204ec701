#include "lab/delay_line.h"

#include <arpa/inet.h>
#include <bpf/libbpf.h>
#include <linux/if_ether.h>
#include <netpacket/packet.h>
#include <sched.h>
#include <sys/socket.h>

#include <utility>

#include "base/error.h"
#include "os/steady_clock.h"

namespace mrc::lab {
namespace {

constexpr size_t kMostFrames = 32 << 10;

// Programs that spin on every core would add their time slices to each delay.
// Where this is refused, that is what happens.
void AskForPriority() {
  const sched_param lowest = {1};
  sched_setscheduler(0, SCHED_FIFO, &lowest);
}

}  // namespace

DelayLine::DelayLine()
    : socket_(socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0)),
      ring_(nullptr, ring_buffer__free) {}

absl::StatusOr<std::unique_ptr<DelayLine>> DelayLine::Start(int held_frames) {
  std::unique_ptr<DelayLine> line(new DelayLine);
  if (!line->socket_.valid()) return SystemError("cannot open a packet socket");
  line->ring_.reset(ring_buffer__new(
      held_frames,
      [](void* self, void* frame, size_t) {
        static_cast<DelayLine*>(self)->Hold(*static_cast<HeldFrame*>(frame));
        return 0;
      },
      line.get(), nullptr));
  if (!line->ring_) return SystemError("cannot map the ring of held frames");

  absl::StatusOr<kernel::Sleeper> sleeper = kernel::Sleeper::Create();
  if (!sleeper.ok()) return sleeper.status();
  sleeper->Watch(held_frames);
  line->thread_.emplace("mrc_lab-delay", *std::move(sleeper),
                        [self = line.get()] { return self->Step(); });
  return line;
}

void DelayLine::Flush() {
  flush_ = true;
  thread_->Wake();
}

void DelayLine::Hold(const HeldFrame& frame) {
  if (waiting_.size() == kMostFrames) {
    ++overflowed_;
    return;
  }
  waiting_.emplace(Instant(Duration(frame.due_ns)),
                   Frame{static_cast<int>(frame.port),
                         {frame.bytes, frame.bytes + frame.size}});
}

Duration DelayLine::Step() {
  if (!std::exchange(has_priority_, true)) AskForPriority();
  // First, so that a late flush spares the frames that came after it.
  if (flush_.exchange(false)) waiting_.clear();
  ring_buffer__consume(ring_.get());

  const SteadyClock clock;
  const auto last = waiting_.upper_bound(clock.Now());
  for (auto at = waiting_.begin(); at != last; at = waiting_.erase(at)) {
    const Frame& frame = at->second;
    sockaddr_ll port{};
    port.sll_family = AF_PACKET;
    port.sll_protocol = htons(ETH_P_IPV6);
    port.sll_ifindex = frame.port;
    // It fails if the link is down, and the frame is then rightly lost.
    sendto(socket_.get(), frame.bytes.data(), frame.bytes.size(), MSG_DONTWAIT,
           reinterpret_cast<const sockaddr*>(&port), sizeof port);
  }
  return waiting_.empty() ? kernel::WatchThread::kNoTimer
                          : waiting_.begin()->first - clock.Now();
}

}  // namespace mrc::lab
