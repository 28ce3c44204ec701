// Has a QP's payloads fetched from GPUs before their packets are due. A packet
// is built only once its payload is here, so the wait is no part of any RTT.

#ifndef MRC_TRANSPORT_READ_AHEAD_H_
#define MRC_TRANSPORT_READ_AHEAD_H_

#include <cstdint>
#include <deque>
#include <vector>

#include "memory/late_reader.h"
#include "transport/connection.h"
#include "transport/send_queue.h"

namespace mrc {

class ReadAhead {
 public:
  // A byte of a request's message.
  struct Position {
    uint32_t number = 0;
    uint32_t offset = 0;

    bool operator<(const Position& other) const {
      return number == other.number
                 ? offset < other.offset
                 : static_cast<int32_t>(number - other.number) < 0;
    }
  };

  ReadAhead(const Connection& connection, const SendQueue& queue,
            LateReader& reader);

  // False if the packet that starts there must wait. First transmissions must
  // be asked for in order.
  bool Stage(Position packet, bool retransmit);
  // As SendQueue::Read, for the packet just staged.
  SendQueue::Payload Read(Position packet, uint32_t size) const;

 private:
  using State = LateReader::State;

  // Part of one scatter entry.
  struct Piece {
    Position start;
    uint32_t size;
    bool only_crcs;
    LateReader::Ticket ticket;
    uint64_t bytes_before;  // In the earlier pieces of its track.
  };
  // Pieces in order, with no gap but for host memory, up to `next`.
  struct Track {
    const Piece* Find(Position position) const;
    void Restart(Position position);

    std::deque<Piece> pieces;
    Position next;
    uint64_t bytes = 0;
  };

  void FetchAhead(Position packet);
  void Extend(Track& track, uint64_t bytes, uint32_t end_number, bool direct);
  State Collect(const Track& track, Position packet, bool crcs_will_do);
  void OnStaged();

  TransportContext& context_;
  LateReader& reader_;
  const SendQueue& queue_;
  const uint32_t domain_;
  const uint32_t mtu_;

  Track ahead_;
  Track again_;  // For retransmissions that `ahead_` cannot serve.
  // Of ahead_.bytes: how many have been sent, and how far to run ahead of that.
  uint64_t sent_ = 0;
  uint64_t depth_;
  uint64_t deepen_at_ = 0;

  // The packet just staged.
  std::vector<const uint8_t*> parts_;
  SendQueue::Payload direct_;
  uint64_t staged_through_ = 0;
  bool failed_ = false;
};

}  // namespace mrc

#endif  // MRC_TRANSPORT_READ_AHEAD_H_
