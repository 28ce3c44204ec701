// Hosts as people type them.

#ifndef MRC_CONNECT_HOST_NAME_H_
#define MRC_CONNECT_HOST_NAME_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "os/socket.h"

namespace mrc::connect {

using kernel::SocketAddress;

// Takes `node1`, `10.0.0.1`, `fd00::1/64`, `fe80::1%eth0` and `[fd00::1]`, and
// with a port `node1:18515` and `[fd00::1]:18515`. That must agree with `port`
// if `port_given`.
absl::Status SplitHost(absl::string_view text, bool port_given,
                       std::string& host, uint16_t& port);

// At least one address. It may wait for DNS.
absl::StatusOr<std::vector<SocketAddress>> Resolve(const std::string& host,
                                                   uint16_t port);

}  // namespace mrc::connect

#endif  // MRC_CONNECT_HOST_NAME_H_
