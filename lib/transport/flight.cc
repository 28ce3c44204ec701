#include "transport/flight.h"

#include <algorithm>

#include "transport/retry_timer.h"

namespace mrc {
namespace {

// Whether request `a` was posted before request `b`.
bool IsBefore(uint32_t a, uint32_t b) {
  return static_cast<int32_t>(a - b) < 0;
}

}  // namespace

Flight::Flight(const Connection& connection, const SendConfig& config,
               SendQueue& queue)
    : connection(connection),
      config(config),
      queue(queue),
      window(connection.context.record_pool),
      bytes(*connection.peer.congestion),
      losses(connection, window, bytes,
             RetryTimer(config.retry, connection.context.settings.strict)
                     .budget() /
                 8),
      window_limit(config.mpr * wire::kMprUnit) {}

bool Flight::IsOpen(PacketIndex index) const {
  const uint32_t first = queue.first_open();
  return index < window.end() && (first != next_request || next_offset != 0) &&
         index >= queue[first].first_packet;
}

bool Flight::AwaitsOnlyAck() const {
  return queue.first_open() != next_request &&
         queue[queue.first_open()].end_packet <= window.first();
}

bool Flight::MayResend() {
  if (window.lost() == 0) return false;
  const PacketIndex index = window.OldestLost();
  return index - window.first() < window_limit &&
         (paused_until == kNever || !window[index].refused) &&
         (!unreadable || IsBefore(window[index].request, *unreadable));
}

bool Flight::MaySendNew() const {
  if (next_request == queue.end() || unreadable || bytes.parked() ||
      paused_until != kNever || window.end() - window.first() >= window_limit) {
    return false;
  }
  // Where one QP has gone silent others may have too. Each risks one packet
  // until it is answered, or they would fill the shared window in turn.
  if (answered_at < connection.peer.last_parked && AwaitsReply()) return false;
  // With a limit of 0 one is sent anyway, to be refused: waiting would not end.
  return next_offset != 0 || !queue[next_request].with_immediate ||
         immediates_in_flight < std::max(config.max_immediates, 1);
}

void Flight::FinishThrough(PacketIndex end, uint32_t at_most) {
  for (; at_most != 0 && queue.first_open() != next_request; --at_most) {
    const SendQueue::Request& request = queue[queue.first_open()];
    if (request.end_packet > end || unreadable == queue.first_open()) break;
    if (request.with_immediate) --immediates_in_flight;
    queue.Finish(WorkStatus::kSuccess);
  }
  if (unreadable) OnUnreadable(*unreadable);
}

[[gnu::noinline]] void Flight::OnUnreadable(uint32_t number) {
  if (!unreadable || IsBefore(number, *unreadable)) unreadable = number;
  if (unreadable == queue.first_open()) {
    failure = {WorkStatus::kLocalProtection,
               "a request's buffer is not within a registered region of the "
               "QP's protection domain, has been unmapped, or could not be "
               "read from its GPU"};
  }
}

}  // namespace mrc
