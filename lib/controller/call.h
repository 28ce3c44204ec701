// One request and its answer, between a controller and a process of the device.

#ifndef MRC_CONTROLLER_CALL_H_
#define MRC_CONTROLLER_CALL_H_

#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "base/error.h"
#include "controller/archive.h"
#include "controller/state_folder.h"

namespace mrc::control {

inline absl::Status Malformed() {
  return Error(EPROTO, "a message from another process is malformed");
}

class Call {
 public:
  // Listens at a slot that the caller holds. The socket does not block. It is
  // not valid if the folder is full or read-only: the device works without.
  static absl::StatusOr<Descriptor> Listen(const StateFolder& folder, int slot);
  // In both, `patience` limits each wait for the other side, and a few times
  // that limits a whole message.
  static absl::StatusOr<Call> Accept(const Descriptor& listener,
                                     Duration patience);
  static absl::StatusOr<Call> Dial(const StateFolder& folder, int slot,
                                   Duration patience);

  // A failure to send shows when the other side is next awaited.
  template <typename T>
  void Send(const absl::StatusOr<T>& message) const {
    SendBytes(ErrnoOf(message.status()),
              message.ok() ? Pack(*message)
                           : std::string(message.status().message()));
  }
  // ETIMEDOUT if the other side is silent, and ECONNRESET if it has gone.
  template <typename T>
  absl::StatusOr<T> Receive() const {
    const absl::StatusOr<std::string> bytes = ReceiveBytes();
    if (!bytes.ok()) return bytes.status();
    if (auto message = Unpack<T>(*bytes)) return *std::move(message);
    return Malformed();
  }

 private:
  Call(Descriptor socket, Duration patience);
  void SendBytes(int error, const std::string& body) const;
  absl::StatusOr<std::string> ReceiveBytes() const;
  absl::Status Fill(char* at, size_t size) const;

  Descriptor socket_;
  Duration patience_;
};

}  // namespace mrc::control

#endif  // MRC_CONTROLLER_CALL_H_
