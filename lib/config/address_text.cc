#include "config/address_text.h"

#include <algorithm>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "wire/bytes.h"

namespace mrc {
namespace {

bool IsUnicast(const IpAddress& address) {
  if (!address.is_v4()) {
    return address != IpAddress{} && address.bytes[0] != 0xFF;
  }
  return address.v4_bytes()[0] != 0 && address.v4_bytes()[0] < 224;
}

}  // namespace

std::optional<IpAddress> ParseUnicast(const std::string& text) {
  const size_t end = text.find_first_of("/%");
  uint32_t length = 0;
  if (end != std::string::npos && text[end] == '/' &&
      (!absl::SimpleAtoi(text.substr(end + 1), &length) || length > 128))
    return std::nullopt;
  const std::optional<IpAddress> address =
      IpAddress::Parse(text.substr(0, end));
  return address && IsUnicast(*address) ? address : std::nullopt;
}

std::optional<MacAddress> ParseMac(absl::string_view text) {
  const std::vector<absl::string_view> groups =
      absl::StrSplit(text, absl::ByAnyChar(":-."));
  MacAddress mac;
  // A group has whole bytes, or 192.168.100.200 would pass.
  for (const absl::string_view group : groups) {
    if (group.size() % 2 != 0 ||
        group.size() * groups.size() != 2 * mac.size() ||
        !std::all_of(group.begin(), group.end(), absl::ascii_isxdigit)) {
      return std::nullopt;
    }
  }
  const std::string bytes = absl::HexStringToBytes(absl::StrJoin(groups, ""));
  std::copy(bytes.begin(), bytes.end(), mac.begin());
  return mac;
}

std::optional<uint32_t> ParseLocator(absl::string_view text) {
  const auto prefix =
      IpAddress::Parse(std::string(absl::StripSuffix(text, "/32")));
  if (!prefix || wire::Load32(&prefix->bytes[4]) != 0 ||
      wire::Load64(&prefix->bytes[8]) != 0) {
    return std::nullopt;
  }
  return wire::Load32(prefix->bytes.data());
}

}  // namespace mrc
