// Socket addresses in either IP version, and socket options.

#ifndef MRC_OS_SOCKET_H_
#define MRC_OS_SOCKET_H_

#include <linux/filter.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <cstdint>
#include <cstring>

#include "base/address.h"
#include "os/descriptor.h"

namespace mrc::kernel {

union SocketAddress {
  // `interface` is used only if `address` is link-local.
  static SocketAddress Of(const IpAddress& address, uint16_t port,
                          int interface) {
    SocketAddress result{};
    result.any.sa_family = address.is_v4() ? AF_INET : AF_INET6;
    result.v4.sin_port = htons(port);
    if (address.is_v4()) {
      std::memcpy(&result.v4.sin_addr, address.v4_bytes(), 4);
    } else {
      std::memcpy(&result.v6.sin6_addr, address.bytes.data(), 16);
      if (IN6_IS_ADDR_LINKLOCAL(&result.v6.sin6_addr)) {
        result.v6.sin6_scope_id = interface;
      }
    }
    return result;
  }

  // All zeros unless it is of IP.
  static SocketAddress From(const sockaddr* other) {
    SocketAddress result{};
    if (other != nullptr &&
        (other->sa_family == AF_INET || other->sa_family == AF_INET6)) {
      result.any.sa_family = other->sa_family;
      std::memcpy(&result, other, result.size());
    }
    return result;
  }

  IpAddress address() const {
    return any.sa_family == AF_INET
               ? IpAddress::FromV4(
                     reinterpret_cast<const uint8_t*>(&v4.sin_addr))
               : IpAddress::FromV6(v6.sin6_addr.s6_addr);
  }
  uint16_t port() const { return ntohs(v4.sin_port); }
  socklen_t size() const {
    return any.sa_family == AF_INET ? sizeof v4 : sizeof v6;
  }

  sockaddr_in6 v6;
  sockaddr_in v4;
  sockaddr any;
};

template <typename Value>
bool SetOption(const Descriptor& socket, int level, int name,
               const Value& value) {
  return setsockopt(socket.get(), level, name, &value, sizeof value) == 0;
}

// For a socket that nobody reads.
inline bool RefuseArrivals(const Descriptor& socket) {
  sock_filter refuse = BPF_STMT(BPF_RET | BPF_K, 0);
  return SetOption(socket, SOL_SOCKET, SO_ATTACH_FILTER,
                   sock_fprog{1, &refuse});
}

}  // namespace mrc::kernel

#endif  // MRC_OS_SOCKET_H_
