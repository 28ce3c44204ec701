// IP and Ethernet addresses.

#ifndef MRC_BASE_ADDRESS_H_
#define MRC_BASE_ADDRESS_H_

#include <array>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <utility>

namespace mrc {

using MacAddress = std::array<uint8_t, 6>;

// An address in the form of a RoCE GID: IPv6, or IPv4 as ::ffff:a.b.c.d.
struct IpAddress {
  static constexpr std::array<uint8_t, 12> kV4Prefix = {0, 0, 0, 0, 0,    0,
                                                        0, 0, 0, 0, 0xFF, 0xFF};

  static IpAddress FromV6(const uint8_t* sixteen_bytes) {
    IpAddress address;
    std::memcpy(address.bytes.data(), sixteen_bytes, 16);
    return address;
  }
  static IpAddress FromV4(const uint8_t* four_bytes) {
    IpAddress address;
    std::memcpy(address.bytes.data(), kV4Prefix.data(), kV4Prefix.size());
    std::memcpy(address.bytes.data() + kV4Prefix.size(), four_bytes, 4);
    return address;
  }
  static std::optional<IpAddress> Parse(const std::string& typed);

  bool is_v4() const {
    return std::memcmp(bytes.data(), kV4Prefix.data(), kV4Prefix.size()) == 0;
  }
  bool is_ipv6_link_local() const {
    return bytes[0] == 0xFE && (bytes[1] & 0xC0) == 0x80;
  }
  const uint8_t* v4_bytes() const { return bytes.data() + kV4Prefix.size(); }
  // Any address has version 0.
  bool HasVersion(int ip_version) const {
    return ip_version != (is_v4() ? 6 : 4);
  }
  // Whether `other` is of the same version, and starts with the same `bits`.
  bool SharesPrefix(const IpAddress& other, int bits) const;
  std::string ToString() const;

  friend bool operator==(const IpAddress& a, const IpAddress& b) {
    return std::memcmp(a.bytes.data(), b.bytes.data(), 16) == 0;
  }
  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const IpAddress& address) {
    return Hash::combine_contiguous(std::move(hash), address.bytes.data(), 16);
  }

  std::array<uint8_t, 16> bytes{};
};

}  // namespace mrc

#endif  // MRC_BASE_ADDRESS_H_
