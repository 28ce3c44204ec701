#include "link/udp/sender.h"

#include <netinet/udp.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <system_error>
#include <utility>

namespace mrc::udp {
namespace {

IpAddress DestinationOf(const wire::TxFrame& frame) {
  const uint8_t* ip = frame.header + frame.ip_offset;
  return wire::IsIpv4(ip) ? IpAddress::FromV4(ip + 16)
                          : IpAddress::FromV6(ip + 24);
}

template <typename Value>
void AddControl(msghdr& message, int level, int type, const Value& value) {
  auto* header = reinterpret_cast<cmsghdr*>(
      static_cast<uint8_t*>(message.msg_control) + message.msg_controllen);
  header->cmsg_len = CMSG_LEN(sizeof value);
  header->cmsg_level = level;
  header->cmsg_type = type;
  std::memcpy(CMSG_DATA(header), &value, sizeof value);
  message.msg_controllen += CMSG_SPACE(sizeof value);
}

void AddSource(msghdr& message, const Port& from) {
  if (from.address.is_v4()) {
    in_pktinfo info{};
    info.ipi_ifindex = from.interface;
    std::memcpy(&info.ipi_spec_dst, from.address.v4_bytes(), 4);
    AddControl(message, IPPROTO_IP, IP_PKTINFO, info);
  } else {
    in6_pktinfo info{};
    info.ipi6_ifindex = from.interface;
    std::memcpy(&info.ipi6_addr, from.address.bytes.data(), 16);
    AddControl(message, IPPROTO_IPV6, IPV6_PKTINFO, info);
  }
}

// What the kernel says if the interface cannot checksum, or if the route's MTU
// is too small. Single datagrams pass in both cases, if only as fragments.
bool RefusesSegments(int error) {
  return error == EIO || error == EINVAL || error == EMSGSIZE;
}

}  // namespace

Sender::Sender(const Outlets& outlets, const Contacts& contacts)
    : outlets_(outlets),
      contacts_(contacts),
      segment_(outlets.segment),
      buffer_(kMaxBatch * wire::kMaxFrameSize) {}

void Sender::Send(std::span<const wire::TxFrame> frames) {
  IpAddress destination{};
  std::span<const Contact> contacts;
  for (const wire::TxFrame& frame : frames) {
    if (const IpAddress next = DestinationOf(frame);
        contacts.empty() || next != destination) {
      destination = next;
      contacts = contacts_.At(destination);
    }
    // An endpoint operation is for the host, and so for all its engines.
    const int block = frame.dest_qpn().block();
    bool found = false;
    for (const Contact& contact : contacts) {
      if (block != contact.block && block != kEndpointQpn.block()) continue;
      Queue(frame, contact);
      found = true;
    }
    if (!found) ++counters_[Counter::kNoPeer];
  }
  Flush();
}

void Sender::Send(const Hello& hello, const IpAddress& gid, int block,
                  PlaneId plane) {
  std::vector<uint8_t> datagram = hello.Serialize();
  const size_t index = plane.index();
  Run run{.route = {.destination = gid,
                    .from = &outlets_.ports[index],
                    .source_port = outlets_.hello_ports[index],
                    .block = static_cast<uint8_t>(block)},
          .bytes = {datagram.data(), datagram.size()},
          .count = 1};
  const int socket = outlets_.sockets.at(run.route.source_port).get();
  // Most planes have no route to the GID, so a failure is no news.
  SendAlone(run, outlets_.pinned.empty()
                     ? socket
                     : outlets_.pinned.at(run.route.source_port).get());
  if (index != 0) return;
  // Neither can stand for the other: the kernel may choose a plane that is
  // dead, or the only route, through an interface that is no plane.
  run.route.from = nullptr;
  SendAlone(run, socket);
}

void Sender::Queue(const wire::TxFrame& frame, const Contact& contact) {
  Route route{.destination = contact.gid,
              .source_port = wire::Load16(frame.header + frame.bth_offset -
                                          wire::kUdpSize),
              .block = static_cast<uint8_t>(contact.block),
              .traffic_class =
                  wire::ReadTrafficClass(frame.header + frame.ip_offset).byte};
  if (contact.introduced) {
    const size_t plane = frame.plane.index();
    route.destination = contact.addresses[plane % contact.addresses.size()];
    route.from = &outlets_.ports[plane];
    // A peer on this host is behind no interface.
    route.pinned =
        !outlets_.pinned.empty() && contact.gid != outlets_.home.address;
  }
  // Sending each port's share at once also keeps the buffer in the cache.
  const auto size = static_cast<uint16_t>(frame.size() - frame.bth_offset);
  if (run_count_ != 0 &&
      (runs_[0].route.source_port != route.source_port ||
       runs_[0].route.pinned != route.pinned || run_count_ == runs_.size() ||
       buffered_ + size > buffer_.size())) {
    Flush();
  }
  uint8_t* const at = &buffer_[buffered_];
  wire::Serialize(frame, at, frame.bth_offset);
  buffered_ += size;

  if (segment_ && run_count_ != 0) {
    Run& last = runs_[run_count_ - 1];
    if (last.route == route && size <= last.segment &&
        last.bytes.iov_len == size_t{last.segment} * last.count &&
        last.bytes.iov_len + size <= kMaxRunBytes && last.count < kMaxBatch) {
      last.bytes.iov_len += size;
      ++last.count;
      return;
    }
  }
  runs_[run_count_++] = {route, {at, size}, size, 1};
}

void Sender::Flush() {
  const size_t count = std::exchange(run_count_, 0);
  buffered_ = 0;
  if (count == 0) return;
  const auto found = outlets_.sockets.find(runs_[0].route.source_port);
  if (found == outlets_.sockets.end()) {
    for (size_t i = 0; i < count; ++i) OnFailure(runs_[i], EADDRINUSE);
    return;
  }
  const int unpinned = found->second.get();
  const int socket =
      runs_[0].route.pinned ? outlets_.pinned.at(found->first).get() : unpinned;
  for (size_t i = 0; i < count; ++i) {
    Describe(runs_[i], envelopes_[i], messages_[i].msg_hdr);
  }
  for (size_t done = 0; done < count;) {
    const int sent = sendmmsg(socket, &messages_[done], count - done, 0);
    if (sent > 0) {
      done += sent;
      continue;
    }
    Run& run = runs_[done++];
    int error = errno;
    int through = socket;
    // The peer may have fewer planes, or the same in another order.
    if (run.route.pinned && error == ENETUNREACH) {
      through = unpinned;
      if (SendAlone(run, through)) continue;
      error = errno;
    }
    if (run.count > 1 && RefusesSegments(error)) {
      if (error == EIO) segment_ = false;
      SendSingly(run, through);
    } else {
      OnFailure(run, error);
    }
  }
}

void Sender::Describe(Run& run, Envelope& envelope, msghdr& message) const {
  const Route& route = run.route;
  const Port& home = outlets_.home;
  const Port& from = route.from != nullptr ? *route.from : home;
  envelope.destination = SocketAddress::Of(
      route.destination, PortOfBlock(outlets_.first_port, route.block),
      from.interface);
  message = {};
  message.msg_name = &envelope.destination;
  message.msg_namelen = envelope.destination.size();
  message.msg_iov = &run.bytes;
  message.msg_iovlen = 1;
  message.msg_control = envelope.control;

  AddSource(message, route.from != nullptr ? from : Port{home.address});
  const bool ipv4 = home.address.is_v4();
  AddControl(message, ipv4 ? IPPROTO_IP : IPPROTO_IPV6,
             ipv4 ? IP_TOS : IPV6_TCLASS, int{route.traffic_class});
  if (run.count > 1) AddControl(message, SOL_UDP, UDP_SEGMENT, run.segment);
}

bool Sender::SendAlone(Run& run, int socket) const {
  Envelope envelope{};
  msghdr message{};
  Describe(run, envelope, message);
  return sendmsg(socket, &message, 0) >= 0;
}

void Sender::SendSingly(const Run& run, int socket) {
  if (counters_[Counter::kUnsegmented] == 0) {
    outlets_.logger.Log(LogLevel::kWarn, "the kernel refuses GSO to ",
                        run.route.destination.ToString(),
                        ", which is slow; check the path's MTU, and that the "
                        "interface has checksum offload");
  }
  counters_[Counter::kUnsegmented] += run.count;
  for (size_t at = 0; at < run.bytes.iov_len; at += run.segment) {
    Run single{.route = run.route,
               .bytes = {static_cast<uint8_t*>(run.bytes.iov_base) + at,
                         std::min<size_t>(run.segment, run.bytes.iov_len - at)},
               .count = 1};
    if (!SendAlone(single, socket)) OnFailure(single, errno);
  }
}

void Sender::OnFailure(const Run& run, int error) {
  const bool full = error == EAGAIN || error == ENOBUFS;
  counters_[full ? Counter::kFull : Counter::kFailed] += run.count;
  if (full || !errors_logged_.insert(error).second) return;
  outlets_.logger.Log(LogLevel::kWarn, "cannot send to ",
                      run.route.destination.ToString(), " from UDP port ",
                      run.route.source_port, ": ",
                      std::generic_category().message(error));
}

void Sender::AppendCounters(std::vector<NamedCounter>& out) const {
  out.push_back({"udp_tx_full_drops", counters_[Counter::kFull]});
  out.push_back({"udp_tx_error_drops", counters_[Counter::kFailed]});
  out.push_back({"udp_tx_no_peer_drops", counters_[Counter::kNoPeer]});
  out.push_back({"udp_tx_gso_refused", counters_[Counter::kUnsegmented]});
}

}  // namespace mrc::udp
