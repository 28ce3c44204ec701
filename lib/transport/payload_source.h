// Finds the bytes of a requester's packets, wherever they are.

#ifndef MRC_TRANSPORT_PAYLOAD_SOURCE_H_
#define MRC_TRANSPORT_PAYLOAD_SOURCE_H_

#include <cstdint>
#include <memory>

#include "transport/flight.h"
#include "transport/read_ahead.h"

namespace mrc {

class PayloadSource {
 public:
  explicit PayloadSource(Flight& flight) : flight_(flight) {}

  // Whether each packet must be prepared before it is read. That is so from the
  // first request that has bytes on a GPU.
  bool needs_preparing() const { return on_gpu_; }
  // Before sending, for the requests that have been posted since.
  void Survey() {
    if (flight_.connection.context.reader != nullptr && !on_gpu_) [[unlikely]]
      SurveyNew();
  }
  // For the packet that is to go next. False if its bytes have yet to come.
  bool Prepare();
  // A resend goes from a copy.
  SendQueue::Payload Read(uint32_t number, uint32_t offset, uint32_t size,
                          bool retransmit) const {
    if (read_ahead_ != nullptr || retransmit)
      return ReadAny(number, offset, size, retransmit);
    return flight_.queue.Read(number, offset, size, flight_.connection.context);
  }

 private:
  SendQueue::Payload ReadAny(uint32_t number, uint32_t offset, uint32_t size,
                             bool retransmit) const;

  void SurveyNew();

  Flight& flight_;
  uint32_t surveyed_ = 0;  // The first request that has not been.
  bool on_gpu_ = false;
  std::unique_ptr<ReadAhead> read_ahead_;  // Null unless there is a GPU.
};

}  // namespace mrc

#endif  // MRC_TRANSPORT_PAYLOAD_SOURCE_H_
