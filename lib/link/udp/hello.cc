#include "link/udp/hello.h"

#include <algorithm>

#include "wire/bytes.h"

namespace mrc::udp {
namespace {

enum Offset : uint8_t {
  kMarkAt = 0,
  kFlagsAt = 1,
  kBlockAt = 2,
  kPlaneCountAt = 3,
  kNonceAt = 4,
  kEchoAt = 12,
  kGidAt = 20,
  kToAt = 36,
  kLifeAt = 52,
  kSerialAt = 60,
  kKnownSerialAt = 64,
  kTagAt = 68,
  kWayAt = 70,
  kAnswersAt = 71,
  kLandedAt = 72,
  kPlanesAt = 76,
};
// Within a plane's entry.
enum PlaneOffset : uint8_t {
  kNicAt = 0,
  kLinkLocalAt = 4,
  kAddressCountAt = 20,
  kAddressesAt = 21,
};
constexpr uint8_t kOutdatedMark = 0xFF;
constexpr uint8_t kWantsReply = 1;

uint8_t Pack(Way way) {
  return static_cast<uint8_t>(static_cast<int>(way.kind) << 4 |
                              way.plane.index());
}
Way UnpackWay(uint8_t byte) {
  return {static_cast<Way::Kind>(byte >> 4 & 3), PlaneId(byte & 15)};
}

// Takes it off the front of `rest`.
std::optional<PlaneEnd> ParsePlane(std::span<const uint8_t>& rest, bool ipv4) {
  if (rest.size() < kAddressesAt) return std::nullopt;
  const size_t count = rest[kAddressCountAt];
  PlaneEnd plane{.nic = wire::Load32(&rest[kNicAt]),
                 .link_local = IpAddress::FromV6(&rest[kLinkLocalAt])};
  rest = rest.subspan(kAddressesAt);
  if (count > PlaneEnd::kMaxAddresses || plane.link_local.is_v4() ||
      rest.size() < count * sizeof(IpAddress)) {
    return std::nullopt;
  }
  for (size_t i = 0; i < count; ++i, rest = rest.subspan(sizeof(IpAddress))) {
    plane.addresses.push_back(IpAddress::FromV6(rest.data()));
    if (plane.addresses.back().is_v4() != ipv4) return std::nullopt;
  }
  return plane;
}

}  // namespace

// Unknown flags and further bytes are left for later releases.
std::optional<Hello> Hello::Parse(std::span<const uint8_t> datagram) {
  if (datagram.size() < kPlanesAt || datagram[kMarkAt] != kMark ||
      datagram[kPlaneCountAt] > kMaxPlanes) {
    return std::nullopt;
  }
  Hello hello{.gid = IpAddress::FromV6(&datagram[kGidAt]),
              .block = datagram[kBlockAt],
              .to = IpAddress::FromV6(&datagram[kToAt]),
              .tag = wire::Load16(&datagram[kTagAt]),
              .nonce = wire::Load64(&datagram[kNonceAt]),
              .echo = wire::Load64(&datagram[kEchoAt]),
              .life = wire::Load64(&datagram[kLifeAt]),
              .serial = wire::Load32(&datagram[kSerialAt]),
              .known_serial = wire::Load32(&datagram[kKnownSerialAt]),
              .wants_reply = (datagram[kFlagsAt] & kWantsReply) != 0,
              .way = UnpackWay(datagram[kWayAt]),
              .answers = UnpackWay(datagram[kAnswersAt]),
              .landed = wire::Load32(&datagram[kLandedAt])};
  if (hello.gid.is_v4() != hello.to.is_v4()) return std::nullopt;
  std::span<const uint8_t> rest = datagram.subspan(kPlanesAt);
  while (hello.planes.size() < datagram[kPlaneCountAt]) {
    std::optional<PlaneEnd> plane = ParsePlane(rest, hello.gid.is_v4());
    if (!plane) return std::nullopt;
    hello.planes.push_back(*std::move(plane));
  }
  return hello;
}

std::optional<IpAddress> Hello::ParseOutdated(
    std::span<const uint8_t> datagram) {
  if (datagram.size() < kToAt || datagram[kMarkAt] != kOutdatedMark) {
    return std::nullopt;
  }
  return IpAddress::FromV6(&datagram[kGidAt]);
}

std::vector<uint8_t> Hello::Serialize() const {
  std::vector<uint8_t> datagram(kPlanesAt);
  datagram[kMarkAt] = kMark;
  datagram[kFlagsAt] = wants_reply ? kWantsReply : 0;
  datagram[kBlockAt] = block;
  datagram[kPlaneCountAt] = static_cast<uint8_t>(planes.size());
  wire::Store64(&datagram[kNonceAt], nonce);
  wire::Store64(&datagram[kEchoAt], echo);
  std::ranges::copy(gid.bytes, &datagram[kGidAt]);
  std::ranges::copy(to.bytes, &datagram[kToAt]);
  wire::Store64(&datagram[kLifeAt], life);
  wire::Store32(&datagram[kSerialAt], serial);
  wire::Store32(&datagram[kKnownSerialAt], known_serial);
  wire::Store16(&datagram[kTagAt], tag);
  datagram[kWayAt] = Pack(way);
  datagram[kAnswersAt] = Pack(answers);
  wire::Store32(&datagram[kLandedAt], landed);
  for (const PlaneEnd& plane : planes) {
    const size_t start = datagram.size();
    datagram.resize(start + kAddressesAt +
                    plane.addresses.size() * sizeof(IpAddress));
    uint8_t* at = &datagram[start];
    wire::Store32(at + kNicAt, plane.nic);
    std::ranges::copy(plane.link_local.bytes, at + kLinkLocalAt);
    at[kAddressCountAt] = static_cast<uint8_t>(plane.addresses.size());
    at += kAddressesAt;
    for (const IpAddress& address : plane.addresses) {
      at = std::ranges::copy(address.bytes, at).out;
    }
  }
  return datagram;
}

}  // namespace mrc::udp
