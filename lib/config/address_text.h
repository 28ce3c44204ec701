// Addresses as people write them.

#ifndef MRC_CONFIG_ADDRESS_TEXT_H_
#define MRC_CONFIG_ADDRESS_TEXT_H_

#include <cstdint>
#include <optional>
#include <string>

#include "absl/strings/string_view.h"
#include "base/address.h"

namespace mrc {

// The IPv6 or IPv4 address of one host, which may be followed by /24 or %eth0.
std::optional<IpAddress> ParseUnicast(const std::string& text);

// Takes 02:00:5e:00:00:01, and the forms of Windows and of switches:
// 02-00-5E-00-00-01 and 0200.5e00.0001.
std::optional<MacAddress> ParseMac(absl::string_view text);

// An IPv6 /32 prefix.
std::optional<uint32_t> ParseLocator(absl::string_view text);

}  // namespace mrc

#endif  // MRC_CONFIG_ADDRESS_TEXT_H_
