#include "fabric/forwarding.h"

#include "base/random.h"

namespace mrc::fabric {
namespace {

using wire::kEthernetSize;

// The outer destination of an SRv6 frame, as switches consume it.
class UsidList {
 public:
  explicit UsidList(uint8_t* outer)
      : outer_(outer),
        high_(wire::Load32(outer + kUsids)),
        low_(wire::Load64(outer + kUsids + 4)) {}

  // Takes the active uSID, and moves on to the SRH's segment after the last.
  Usid Pop() {
    const auto usid = Usid::Unpack(static_cast<uint16_t>(high_ >> 16));
    high_ = high_ << 16 | static_cast<uint32_t>(low_ >> 48);
    low_ <<= 16;
    uint8_t* srh = outer_ + wire::kIpv6Size;
    if (high_ == 0 && outer_[6] == wire::kProtocolRouting && srh[3] == 1) {
      srh[3] = 0;
      high_ = wire::Load32(srh + 8 + AddressPlan::kLocatorSize);
      low_ = wire::Load64(srh + 8 + AddressPlan::kLocatorSize + 4);
    }
    return usid;
  }
  void WriteBack() const {
    wire::Store32(outer_ + kUsids, high_);
    wire::Store64(outer_ + kUsids + 4, low_);
  }

 private:
  static constexpr size_t kUsids = 24 + AddressPlan::kLocatorSize;

  uint8_t* outer_;
  uint32_t high_;
  uint64_t low_;
};

bool FollowUsids(const AddressPlan& plan, int source_host, wire::TxFrame& frame,
                 Route& route) {
  uint8_t* outer = frame.header + kEthernetSize;
  if (wire::Load32(outer + 24) != plan.locator) return false;
  const auto is = [&](const Usid& usid, Usid::Role role) {
    return usid.role == role && usid.plane == frame.plane;
  };

  route.plane = frame.plane;
  route.source_host = source_host;
  route.t1 = Route::kNoT1;
  UsidList list(outer);
  Usid usid = list.Pop();
  const int port = source_host - usid.index * plan.hosts_per_t0;
  if (!is(usid, Usid::Role::kT0) || port < 0 || port >= plan.hosts_per_t0) {
    return false;
  }
  route.source_t0 = route.dest_t0 = usid.index;
  usid = list.Pop();
  if (is(usid, Usid::Role::kT1)) {
    route.t1 = usid.index;
    usid = list.Pop();
    if (route.t1 >= plan.t1_per_plane || !is(usid, Usid::Role::kT0)) {
      return false;
    }
    route.dest_t0 = usid.index;
    usid = list.Pop();
  }
  if (!is(usid, Usid::Role::kPort) || usid.index >= plan.hosts_per_t0) {
    return false;
  }
  route.dest_host = route.dest_t0 * plan.hosts_per_t0 + usid.index;
  list.WriteBack();
  return true;
}

Route RouteByAddress(const AddressPlan& plan, EntropyMode mode, int source_host,
                     const wire::TxFrame& frame) {
  const uint8_t* ip = frame.header + kEthernetSize;
  const bool ipv4 = wire::IsIpv4(ip);
  const int dest_host = plan.HostOf(ipv4 ? IpAddress::FromV4(ip + 16)
                                         : IpAddress::FromV6(ip + 24));
  const uint32_t port =
      wire::Load16(frame.header + frame.bth_offset - wire::kUdpSize);
  const uint32_t entropy =
      ipv4 ? port << 16 : uint32_t{wire::Load16(ip + 2)} << 16 | port;

  uint64_t choice = entropy >> (32 - AddressPlan::kUplinkBits);
  if (mode != EntropyMode::kStructured) {
    const auto hosts = static_cast<uint64_t>(source_host) << 16 ^ dest_host;
    choice = Random(hosts << 32 | entropy).Next();
  }
  return plan.RouteBetween(source_host, dest_host, frame.plane,
                           static_cast<int>(choice % plan.t1_per_plane));
}

void SetTrafficClass(uint8_t* ip, wire::TrafficClass value) {
  if (wire::IsIpv4(ip)) {
    ip[1] = value.byte;
    wire::UpdateIpv4Checksum(ip);
  } else {
    wire::Store16(ip, (wire::Load16(ip) & 0xF00F) | value.byte << 4);
  }
}

}  // namespace

void MarkTrimmed(uint8_t* ip, size_t size, uint8_t trimmed_dscp) {
  const auto ip_size = static_cast<uint32_t>(size);
  if (wire::IsIpv4(ip)) {
    wire::Store16(ip + 2, ip_size);
  } else {
    wire::Store16(ip + 4, ip_size - wire::kIpv6Size);
  }
  SetTrafficClass(ip, wire::TrafficClass::Of(trimmed_dscp,
                                             wire::ReadTrafficClass(ip).ecn()));
}

IpAddress OuterSource(const AddressPlan& plan, IpAddress address) {
  if (address.is_v4()) {
    // A mapped address must not appear on the wire: put it under the locator.
    address.bytes[10] = address.bytes[11] = 0;
    wire::Store32(address.bytes.data(), plan.locator);
  }
  return address;
}

bool Forward(const AddressPlan& plan, EntropyMode mode, int source_host,
             wire::TxFrame& frame, Route& route) {
  if (frame.ip_offset == kEthernetSize) {
    route = RouteByAddress(plan, mode, source_host, frame);
  } else if (!FollowUsids(plan, source_host, frame, route)) {
    return false;
  }

  const int hops = route.t1 == Route::kNoT1 ? 1 : 3;
  uint8_t* ip = frame.header + kEthernetSize;
  if (wire::IsIpv4(ip)) {
    ip[8] -= hops;
    wire::UpdateIpv4Checksum(ip);
  } else {
    ip[7] -= hops;
  }
  StoreHostMac(frame.header, route.dest_host, route.plane);
  return true;
}

void MarkCongested(wire::TxFrame& frame) {
  uint8_t* ip = frame.header + kEthernetSize;
  const wire::TrafficClass now = wire::ReadTrafficClass(ip);
  if (now.ecn() == wire::Ecn::kNotCapable) return;
  SetTrafficClass(ip,
                  wire::TrafficClass::Of(now.dscp(), wire::Ecn::kCongested));
}

bool IsTrimmable(const wire::TxFrame& frame, const wire::DscpMap& dscp) {
  const uint8_t own =
      wire::ReadTrafficClass(frame.header + kEthernetSize).dscp();
  return own == dscp.trimmable || own == dscp.retransmit;
}

void TrimFrame(wire::TxFrame& frame, uint8_t trimmed_dscp) {
  frame.header_size = frame.bth_offset + wire::Bth::kSize + 8;
  frame.payload = nullptr;
  frame.payload_size = 0;
  frame.kind = wire::PayloadKind::kSealed;
  MarkTrimmed(frame.header + kEthernetSize, frame.header_size - kEthernetSize,
              trimmed_dscp);
}

}  // namespace mrc::fabric
