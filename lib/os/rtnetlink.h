// Questions to the kernel about its network, and its news, through libmnl.

#ifndef MRC_OS_RTNETLINK_H_
#define MRC_OS_RTNETLINK_H_

#include <libmnl/libmnl.h>
#include <linux/rtnetlink.h>

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "base/address.h"

namespace mrc::kernel {

// A message to send: a fixed header, such as ifinfomsg, then a few attributes.
class Request {
 public:
  template <typename Header>
  Request(uint16_t type, uint16_t flags, const Header& header) {
    mnl_nlmsg_put_header(buffer_.data());
    message().nlmsg_type = type;
    message().nlmsg_flags = NLM_F_REQUEST | flags;
    *static_cast<Header*>(
        mnl_nlmsg_put_extra_header(&message(), sizeof header)) = header;
  }

  Request& Add(uint16_t type, uint32_t number);
  Request& Add(uint16_t type, const IpAddress& address);

  nlmsghdr& message() { return *reinterpret_cast<nlmsghdr*>(buffer_.data()); }

 private:
  alignas(nlmsghdr) std::array<char, 256> buffer_{};
};

// A view of a message that has come. Each attribute is empty if it is missing
// or has another size.
class Message {
 public:
  explicit Message(const nlmsghdr& message) : message_(message) {}

  uint16_t type() const { return message_.nlmsg_type; }
  // Must be the header that type() has.
  template <typename Header>
  const Header& header() const {
    return *static_cast<const Header*>(mnl_nlmsg_get_payload(&message_));
  }

  std::span<const uint8_t> Bytes(uint16_t type) const;
  std::optional<uint32_t> Number(uint16_t type) const;
  std::optional<std::string> Text(uint16_t type) const;
  std::optional<std::string> Text(uint16_t outer, uint16_t type) const;
  std::optional<MacAddress> Mac(uint16_t type) const;
  // Skips `prefix` bytes in front of the address.
  std::optional<IpAddress> Address(uint16_t type, size_t prefix = 0) const;

 private:
  const nlattr* Find(uint16_t type) const;

  const nlmsghdr& message_;
};

inline uint8_t FamilyOf(const IpAddress& address) {
  return address.is_v4() ? AF_INET : AF_INET6;
}

struct CloseNetlink {
  void operator()(mnl_socket* socket) const { mnl_socket_close(socket); }
};
using NetlinkSocket = std::unique_ptr<mnl_socket, CloseNetlink>;

absl::StatusOr<NetlinkSocket> OpenNetlink(int bus, unsigned groups = 0);

// Belongs to the network namespace in which it was opened.
class Rtnetlink {
 public:
  using Reader = absl::FunctionRef<void(const Message&)>;

  // A socket is for questions or, if it joins RTMGRP_* `groups`, for news.
  static absl::StatusOr<Rtnetlink> Open(unsigned groups = 0);

  // Passes each message of the answer to `reader`. May wait for the kernel's
  // lock on its network, so it is not for the data path.
  absl::Status Ask(Request request, Reader reader);
  // Reads what has come, without waiting. False if some of it was lost.
  bool ReadNews(Reader reader);

  int fd() const { return mnl_socket_get_fd(socket_.get()); }

 private:
  explicit Rtnetlink(NetlinkSocket socket) : socket_(std::move(socket)) {}

  NetlinkSocket socket_;
  uint32_t sequence_ = 0;
};

}  // namespace mrc::kernel

#endif  // MRC_OS_RTNETLINK_H_
