#include "link/local/local_receiver.h"

#include <algorithm>
#include <bit>
#include <cerrno>
#include <optional>
#include <utility>

#include "base/error.h"

namespace mrc {

size_t LocalReceiver::Receive(std::span<wire::RxFrame> frames) {
  if (mailbox_.TakeNotice()) AcceptRings();
  size_t count = 0;
  uint32_t fullest = 0;
  size_t index = first_;
  for (size_t left = channels_.size(); left != 0; --left, ++index) {
    if (index >= channels_.size()) index = 0;
    RingReader& ring = channels_[index].ring;
    const uint32_t unread = ring.Refresh();
    if (unread == 0) continue;
    fullest = std::max(fullest, unread);
    const size_t taken = ring.Read(frames.subspan(count));
    if (taken == 0) continue;
    if (count == 0) first_ = index + 1;
    count += taken;
    unreleased_.push_back(index);
  }
  // A small ring that is full is no sign that this host is behind.
  backlog_ = static_cast<float>(std::min(fullest, RingHeader::kMostCapacity)) /
             RingHeader::kMostCapacity;
  return count;
}

void LocalReceiver::Release() {
  for (const size_t index : unreleased_) channels_[index].ring.Release();
  unreleased_.clear();
}

bool LocalReceiver::HasWork() {
  return mailbox_.HasNotice() ||
         std::ranges::any_of(channels_, [](Channel& channel) {
           return channel.ring.Refresh() != 0;
         });
}

void LocalReceiver::AcceptRings() {
  letter_waiting_ = true;  // Should memory run out.
  while (const std::optional<Mailbox::Letter> letter = mailbox_.Peek()) {
    absl::StatusOr<RingReader> ring =
        letter->file.valid()
            ? RingReader::Map(letter->file)
            : Error(EMFILE, "too many open files; raise ulimit -n");
    if (ring.ok()) {
      unreleased_.reserve(std::bit_ceil(channels_.size() + 1));
      channels_.push_back({*std::move(ring), letter->sender});
    } else {
      logger_.Log(LogLevel::kError, "cannot receive from host ",
                  letter->sender.host, ": ", ring.status().message());
      if (ErrnoOf(ring.status()) != EPROTO) return;
      ++bad_rings_;
    }
    mailbox_.Pop();
  }
  letter_waiting_ = false;
}

bool LocalReceiver::IsFinished(Channel& channel) {
  if (channel.ring.broken()) {
    ++bad_rings_;
    return true;
  }
  const uint32_t frames = channel.ring.frames_read();
  const bool idle = std::exchange(channel.frames_at_sweep, frames) == frames;
  const bool gone =
      channel.ring.closed() ||
      (idle && !directory_.IsAlive(static_cast<int>(channel.sender.host),
                                   channel.sender.generation));
  return gone && channel.ring.Refresh() == 0;
}

void LocalReceiver::Sweep() {
  if (!unreleased_.empty()) return;
  for (auto at = channels_.begin(); at != channels_.end();) {
    at = IsFinished(*at) ? channels_.erase(at) : at + 1;
  }
  if (letter_waiting_) AcceptRings();
}

void LocalReceiver::AppendCounters(std::vector<NamedCounter>& out) const {
  out.push_back({"link_bad_rings", bad_rings_});
}

}  // namespace mrc
