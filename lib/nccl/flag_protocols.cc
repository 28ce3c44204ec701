#include "nccl/flag_protocols.h"

#include <algorithm>
#include <cerrno>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/error.h"
#include "config/variable.h"

namespace mrc::nccl {
namespace {

constexpr char kReason[] =
    "LL and LL128 need an order of writes that a copy to GPU memory lacks";

// A list of protocols, or after '^' of those to leave out, in lower case.
bool HasFlagProtocol(absl::string_view list) {
  const bool excludes = absl::ConsumePrefix(&list, "^");
  const std::vector<absl::string_view> names = absl::StrSplit(list, ',');
  return std::ranges::any_of(
      std::initializer_list<absl::string_view>{"ll", "ll128"},
      [&](absl::string_view name) {
        return (std::ranges::find(names, name) != names.end()) != excludes;
      });
}

// "LIST;collective:LIST;...". Without the first, the other collectives may use
// any protocol.
bool AllowsFlagProtocol(absl::string_view setting) {
  const std::vector<std::string> entries =
      absl::StrSplit(absl::AsciiStrToLower(setting), ';', absl::SkipEmpty());
  return entries.empty() || absl::StrContains(entries.front(), ':') ||
         std::ranges::any_of(entries, [](absl::string_view entry) {
           return HasFlagProtocol(entry.substr(entry.find(':') + 1));
         });
}

}  // namespace

absl::Status CheckNoFlagsOnGpu() {
  if (AllowsFlagProtocol(ReadVariable("NCCL_PROTO"))) {
    return Error(EINVAL, kReason, "; set NCCL_PROTO=Simple on every rank");
  }
  // Send and Recv ignore NCCL_PROTO, and use LL if a connection has a buffer
  // for it. NCCL_ALLOC_P2P_NET_LL_BUFFERS puts that in host memory.
  const absl::string_view shared = ReadVariable("NCCL_NET_SHARED_BUFFERS");
  if (!shared.empty() && shared != "1") {
    return Error(EINVAL, kReason,
                 ", and Send and Recv use LL there without shared buffers; "
                 "unset NCCL_NET_SHARED_BUFFERS");
  }
  return absl::OkStatus();
}

absl::Status RefuseFlagsOnGpu() {
  return Error(EINVAL, "NCCL would poll a receive in GPU memory, but ", kReason,
               "; unset NCCL_MRC_CUDA");
}

}  // namespace mrc::nccl
