// A connection between a command and the lab's keeper.

#ifndef MRC_LAB_CHANNEL_H_
#define MRC_LAB_CHANNEL_H_

#include <sys/types.h>

#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "base/time.h"
#include "os/descriptor.h"

namespace mrc::lab {

// Some text, or an error with its errno.
using Message = absl::StatusOr<std::string>;

class Channel {
 public:
  // A wait for the other side fails after `patience`.
  Channel(Descriptor socket, Duration patience);

  // The socket is a file in `folder`, which only its owner can enter.
  static absl::StatusOr<Descriptor> Listen(const std::string& folder);
  // ENOENT if nobody listens.
  static absl::StatusOr<Channel> Connect(const std::string& folder);

  // False if the other side has gone.
  bool Send(const Message& message);
  // ECONNRESET if the other side has gone.
  Message Receive();

  int fd() const { return socket_.get(); }
  pid_t peer() const;

 private:
  Descriptor socket_;
};

}  // namespace mrc::lab

#endif  // MRC_LAB_CHANNEL_H_
