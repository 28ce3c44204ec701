#include "transport/payload_source.h"

namespace mrc {

void PayloadSource::SurveyNew() {
  const SendQueue& queue = flight_.queue;
  const Connection& connection = flight_.connection;
  if (queue.end() - surveyed_ > queue.end() - flight_.next_request)
    surveyed_ = flight_.next_request;
  for (; surveyed_ != queue.end(); ++surveyed_) {
    for (const Sge& sge : queue.SgesOf(surveyed_)) {
      const Region* region = connection.context.regions.Find(
          sge.key, connection.queues.domain, sge.address, sge.length);
      on_gpu_ |= region != nullptr && region->gpu != nullptr;
    }
  }
}

bool PayloadSource::Prepare() {
  if (read_ahead_ == nullptr) {
    read_ahead_ = std::make_unique<ReadAhead>(
        flight_.connection, flight_.queue, *flight_.connection.context.reader);
  }
  uint32_t number = flight_.next_request;
  PacketIndex index = 0;
  if (flight_.chase_ack) {
    if (!flight_.AwaitsOnlyAck()) return true;
    number = flight_.queue.first_open();
    index = flight_.queue[number].end_packet - 1;
  } else if (flight_.MayResend()) {
    index = flight_.window.OldestLost();
    number = flight_.window[index].request;
  } else {
    return read_ahead_->Stage({number, flight_.next_offset}, false);
  }
  const auto packets =
      static_cast<uint32_t>(index - flight_.queue[number].first_packet);
  return read_ahead_->Stage({number, packets * flight_.connection.config.mtu},
                            true);
}

[[gnu::noinline]] SendQueue::Payload PayloadSource::ReadAny(
    uint32_t number, uint32_t offset, uint32_t size, bool retransmit) const {
  TransportContext& context = flight_.connection.context;
  const auto payload = read_ahead_ == nullptr
                           ? flight_.queue.Read(number, offset, size, context)
                           : read_ahead_->Read({number, offset}, size);
  if (!retransmit || payload.kind != SendQueue::Payload::Kind::kRegion)
    return payload;
  // A link that cannot read a payload only spoils its packet. This copy, for
  // the resend, is where the requester learns of it.
  uint8_t* const copy = context.frames.ScratchForNext();
  if (!context.guard.Copy(copy, payload.data, size)) return {};
  return {copy, SendQueue::Payload::Kind::kCopy};
}

}  // namespace mrc
