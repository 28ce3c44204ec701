// The steps by which two ids connect their QPs, and part.

#ifndef MRC_CM_CONNECTION_H_
#define MRC_CM_CONNECTION_H_

#include "cm/objects.h"

namespace mrc::cm {

class Connection {
 public:
  explicit Connection(Id& id) : id_(id) {}

  // Each does what the call of rdma_cm does.
  absl::Status Connect(const rdma_conn_param* param);
  absl::Status Accept(const rdma_conn_param* param);
  absl::Status Reject(const void* data, uint8_t size);
  absl::Status Establish();
  absl::Status Disconnect();

  // These two may drop an id that the program does not know of.
  void OnReady();
  void OnDeadline();
  // The QP is changed only on the program's threads, which may destroy it.
  void OnFetched(Event& event);

 private:
  absl::Status Offer(const rdma_conn_param* param);
  absl::Status Send(Message::Type type);
  absl::Status Dial();
  bool DialLater();
  void AcceptSockets();
  absl::Status Exchange();
  absl::Status OnMessage();
  absl::Status OnRequest();
  void OnFailure(const absl::Status& cause);
  std::unique_ptr<Event> Describe(rdma_cm_event_type type,
                                  int status = 0) const;
  void Enter(Id::State state);

  Id& id_;
};

}  // namespace mrc::cm

#endif  // MRC_CM_CONNECTION_H_
