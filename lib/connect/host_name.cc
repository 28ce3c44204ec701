#include "connect/host_name.h"

#include <netdb.h>

#include <algorithm>
#include <cerrno>
#include <memory>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "base/error.h"

namespace mrc::connect {

absl::Status SplitHost(absl::string_view text, bool port_given,
                       std::string& host, uint16_t& port) {
  absl::string_view name = absl::StripAsciiWhitespace(text);
  if (absl::StrContains(name, "]:") || std::ranges::count(name, ':') == 1) {
    const size_t colon = name.rfind(':');
    uint32_t own = 0;
    if (!absl::SimpleAtoi(std::string(name).substr(colon + 1), &own) ||
        own > UINT16_MAX) {
      return Error(EINVAL, "'", text,
                   "' does not end in a port of up to 65535");
    }
    if (port_given && own != port) {
      return Error(EINVAL, "'", text, "' and -p give different ports");
    }
    port = static_cast<uint16_t>(own);
    name.remove_suffix(name.size() - colon);
  }
  if (absl::EndsWith(name, "]") && absl::ConsumePrefix(&name, "["))
    name.remove_suffix(1);
  if (name.empty()) return Error(EINVAL, "'", text, "' names no host");
  host = std::string(name);
  // As `ip address` prints it.
  if (const size_t slash = host.find('/');
      slash != std::string::npos && IpAddress::Parse(host.substr(0, slash)))
    host.resize(slash);
  return absl::OkStatus();
}

absl::StatusOr<std::vector<SocketAddress>> Resolve(const std::string& host,
                                                   uint16_t port) {
  addrinfo hints = {};
  hints.ai_socktype = SOCK_STREAM;
  if (absl::StrContains(host, ':')) hints.ai_flags = AI_NUMERICHOST;
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), std::to_string(port).c_str(),
                                    &hints, &found)) {
    return Error(EHOSTUNREACH, "cannot find the host '", host,
                 "': ", gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> list(found,
                                                            freeaddrinfo);
  std::vector<SocketAddress> addresses;
  for (const addrinfo* at = found; at != nullptr; at = at->ai_next) {
    addresses.push_back(SocketAddress::From(at->ai_addr));
  }
  return addresses;
}

}  // namespace mrc::connect
