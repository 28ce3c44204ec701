#include "base/address.h"

#include <arpa/inet.h>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"

namespace mrc {

std::optional<IpAddress> IpAddress::Parse(const std::string& typed) {
  absl::string_view bare = absl::StripAsciiWhitespace(typed);
  if (absl::EndsWith(bare, "]") && absl::ConsumePrefix(&bare, "["))
    bare.remove_suffix(1);
  const std::string text(bare);
  uint8_t raw[16];
  if (inet_pton(AF_INET6, text.c_str(), raw) == 1) return FromV6(raw);
  if (inet_pton(AF_INET, text.c_str(), raw) == 1) return FromV4(raw);
  return std::nullopt;
}

bool IpAddress::SharesPrefix(const IpAddress& other, int bits) const {
  if (is_v4() != other.is_v4()) return false;
  if (is_v4()) bits += 8 * kV4Prefix.size();
  for (size_t i = 0; i < bytes.size() && bits > 0; ++i, bits -= 8) {
    if ((bytes[i] ^ other.bytes[i]) >> (bits < 8 ? 8 - bits : 0) != 0) {
      return false;
    }
  }
  return true;
}

std::string IpAddress::ToString() const {
  char text[INET6_ADDRSTRLEN];
  return is_v4() ? inet_ntop(AF_INET, v4_bytes(), text, sizeof text)
                 : inet_ntop(AF_INET6, bytes.data(), text, sizeof text);
}

}  // namespace mrc
