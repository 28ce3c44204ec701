#include "os/rtnetlink.h"

#include <sys/socket.h>

#include <cerrno>
#include <cstring>

#include "base/error.h"

namespace mrc::kernel {
namespace {

// The most that the kernel puts in one datagram of a dump.
struct alignas(nlmsghdr) Buffer {
  char bytes[32 << 10];
};

size_t HeaderSize(uint16_t type) {
  switch (RTM_FAM(type)) {
    case RTM_FAM(RTM_NEWLINK):
      return sizeof(ifinfomsg);
    case RTM_FAM(RTM_NEWADDR):
      return sizeof(ifaddrmsg);
    case RTM_FAM(RTM_NEWNEIGH):
      return sizeof(ndmsg);
    default:
      return sizeof(rtmsg);
  }
}

const nlattr* FindBetween(const void* start, const void* end, uint16_t type) {
  const auto left = [&](const void* at) {
    return static_cast<int>(static_cast<const char*>(end) -
                            static_cast<const char*>(at));
  };
  for (const auto* at = static_cast<const nlattr*>(start);
       mnl_attr_ok(at, left(at)); at = mnl_attr_next(at)) {
    if (mnl_attr_get_type(at) == type) return at;
  }
  return nullptr;
}

std::optional<std::string> TextOf(const nlattr* attribute) {
  if (attribute == nullptr ||
      mnl_attr_validate(attribute, MNL_TYPE_NUL_STRING) != 0) {
    return {};
  }
  return mnl_attr_get_str(attribute);
}

// Returns MNL_CB_OK if more is to come.
int Deliver(const Buffer& buffer, ssize_t size, Rtnetlink::Reader reader) {
  return mnl_cb_run(
      buffer.bytes, size, 0, 0,
      [](const nlmsghdr* message, void* data) {
        (*static_cast<Rtnetlink::Reader*>(data))(Message(*message));
        return MNL_CB_OK;
      },
      &reader);
}

}  // namespace

Request& Request::Add(uint16_t type, uint32_t number) {
  mnl_attr_put_u32(&message(), type, number);
  return *this;
}

Request& Request::Add(uint16_t type, const IpAddress& address) {
  if (address.is_v4()) {
    mnl_attr_put(&message(), type, 4, address.v4_bytes());
  } else {
    mnl_attr_put(&message(), type, 16, address.bytes.data());
  }
  return *this;
}

const nlattr* Message::Find(uint16_t type) const {
  return FindBetween(
      mnl_nlmsg_get_payload_offset(&message_, HeaderSize(this->type())),
      mnl_nlmsg_get_payload_tail(&message_), type);
}

std::span<const uint8_t> Message::Bytes(uint16_t type) const {
  const nlattr* found = Find(type);
  if (found == nullptr) return {};
  return {static_cast<const uint8_t*>(mnl_attr_get_payload(found)),
          mnl_attr_get_payload_len(found)};
}

std::optional<uint32_t> Message::Number(uint16_t type) const {
  const nlattr* found = Find(type);
  if (found == nullptr || mnl_attr_get_payload_len(found) != 4) return {};
  return mnl_attr_get_u32(found);
}

std::optional<std::string> Message::Text(uint16_t type) const {
  return TextOf(Find(type));
}

std::optional<std::string> Message::Text(uint16_t outer, uint16_t type) const {
  const std::span<const uint8_t> nest = Bytes(outer);
  return TextOf(FindBetween(nest.data(), nest.data() + nest.size(), type));
}

std::optional<MacAddress> Message::Mac(uint16_t type) const {
  const nlattr* found = Find(type);
  MacAddress mac;
  if (found == nullptr || mnl_attr_get_payload_len(found) != mac.size()) {
    return {};
  }
  std::memcpy(mac.data(), mnl_attr_get_payload(found), mac.size());
  return mac;
}

std::optional<IpAddress> Message::Address(uint16_t type, size_t prefix) const {
  const nlattr* found = Find(type);
  if (found == nullptr) return {};
  const auto* bytes = static_cast<const uint8_t*>(mnl_attr_get_payload(found));
  const size_t size = mnl_attr_get_payload_len(found);
  if (size == prefix + 4) return IpAddress::FromV4(bytes + prefix);
  if (size == prefix + 16) return IpAddress::FromV6(bytes + prefix);
  return {};
}

absl::StatusOr<NetlinkSocket> OpenNetlink(int bus, unsigned groups) {
  NetlinkSocket socket(mnl_socket_open2(bus, SOCK_CLOEXEC));
  if (socket == nullptr ||
      mnl_socket_bind(socket.get(), groups, MNL_SOCKET_AUTOPID) != 0) {
    return SystemError("cannot open a netlink socket");
  }
  return socket;
}

absl::StatusOr<Rtnetlink> Rtnetlink::Open(unsigned groups) {
  absl::StatusOr<NetlinkSocket> socket = OpenNetlink(NETLINK_ROUTE, groups);
  if (!socket.ok()) return socket.status();
  return Rtnetlink(*std::move(socket));
}

absl::Status Rtnetlink::Ask(Request request, Reader reader) {
  nlmsghdr& question = request.message();
  question.nlmsg_seq = ++sequence_;
  // A dump ends by itself, and the kernel then sends no acknowledgement.
  question.nlmsg_flags |= NLM_F_ACK;
  if (mnl_socket_sendto(socket_.get(), &question, question.nlmsg_len) < 0) {
    return SystemError("cannot write to rtnetlink");
  }
  Buffer buffer;
  for (int result = MNL_CB_OK; result != MNL_CB_STOP;) {
    const ssize_t size =
        mnl_socket_recvfrom(socket_.get(), &buffer, sizeof buffer);
    if (size < 0 && errno == EINTR) continue;
    if (size < 0) return SystemError("cannot read from rtnetlink");
    // What is left of an answer that failed half way.
    if (reinterpret_cast<const nlmsghdr&>(buffer).nlmsg_seq != sequence_) {
      continue;
    }
    result = Deliver(buffer, size, reader);
    if (result == MNL_CB_ERROR) return SystemError("rtnetlink");
  }
  return absl::OkStatus();
}

bool Rtnetlink::ReadNews(Reader reader) {
  Buffer buffer;
  for (bool complete = true;;) {
    const ssize_t size = recv(fd(), &buffer, sizeof buffer, MSG_DONTWAIT);
    if (size < 0 && errno != ENOBUFS) return complete;
    if (size < 0 || Deliver(buffer, size, reader) == MNL_CB_ERROR) {
      complete = false;
    }
  }
}

}  // namespace mrc::kernel
