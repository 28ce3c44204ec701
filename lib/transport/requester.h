// The sending half of a QP.

#ifndef MRC_TRANSPORT_REQUESTER_H_
#define MRC_TRANSPORT_REQUESTER_H_

#include "transport/reply_handler.h"
#include "transport/transmitter.h"

namespace mrc {

struct Requester {
  Requester(const Connection& connection, const SendConfig& config,
            SendQueue& queue, Handshake& handshake)
      : flight(connection, config, queue),
        progress(flight, handshake),
        transmitter(flight, progress),
        replies(flight, progress) {}

  // Call after anything has happened to the QP.
  void Settle() {
    progress.Settle();
    transmitter.Settle();
  }

  Flight flight;
  ProgressWatch progress;
  Transmitter transmitter;
  ReplyHandler replies;
};

}  // namespace mrc

#endif  // MRC_TRANSPORT_REQUESTER_H_
