// The datagram by which two udp links tell each other their secrets and their
// planes' addresses.

#ifndef MRC_LINK_UDP_HELLO_H_
#define MRC_LINK_UDP_HELLO_H_

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "base/address.h"
#include "base/ids.h"

namespace mrc::udp {

// One end of a plane.
struct PlaneEnd {
  // So that a hello of 16 planes fits in IPv6's least MTU.
  static constexpr size_t kMaxAddresses = 3;

  friend bool operator==(const PlaneEnd&, const PlaneEnd&) = default;

  uint32_t nic = 0;  // The index of its interface.
  // Of the GID's IP version, the best first. None if the plane is down.
  std::vector<IpAddress> addresses{};
  // If the GID is IPv4, an IPv6 link-local address, or zero.
  IpAddress link_local{};
};

// How a hello travels.
struct Way {
  enum class Kind : uint8_t {
    kKernel,     // To the GID, by the kernel's route.
    kToGid,      // To the GID, out of the plane's interface.
    kDirect,     // To the plane's address.
    kLinkLocal,  // To the plane's link-local address.
  };

  friend bool operator==(const Way&, const Way&) = default;

  Kind kind = Kind::kKernel;
  PlaneId plane{};
};

struct Hello {
  // Stands where a BTH has its opcode, and is not one of MRC's.
  static constexpr uint8_t kMark = 0xFE;

  static std::optional<Hello> Parse(std::span<const uint8_t> datagram);
  // The sender's GID, if it is the hello of a release that has no secrets.
  static std::optional<IpAddress> ParseOutdated(
      std::span<const uint8_t> datagram);
  std::vector<uint8_t> Serialize() const;

  friend bool operator==(const Hello&, const Hello&) = default;

  // The sender's GID and block of QP numbers, and the receiver's GID.
  IpAddress gid{};
  uint8_t block = 0;
  IpAddress to{};
  // What frames to the sender must carry. A nonce of zero says that the sender
  // has no contact with the receiver.
  uint16_t tag = 0;
  uint64_t nonce = 0;
  // The receiver's nonce, or zero.
  uint64_t echo = 0;
  // Differs each time that a device opens.
  uint64_t life = 0;
  // Grows with each piece of news that the sender has.
  uint32_t serial = 0;
  // The latest of the receiver's that the sender has believed, or zero.
  uint32_t known_serial = 0;
  bool wants_reply = false;
  Way way{};
  // In an answer: how the other hello travelled, and, if that was by IPv4,
  // the NIC at which it arrived.
  Way answers{};
  uint32_t landed = 0;
  std::vector<PlaneEnd> planes{};
};

}  // namespace mrc::udp

#endif  // MRC_LINK_UDP_HELLO_H_
