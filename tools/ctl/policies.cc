#include "ctl/policies.h"

#include <dirent.h>

#include <memory>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"

namespace mrc::ctl {

absl::StatusOr<Policies> ReadPolicies(const Selection& selection) {
  const control::StateFolder& folder = selection.controller.folder();
  Policies policies;
  policies[std::nullopt];
  policies[selection.controller.host()];
  const std::unique_ptr<DIR, int (*)(DIR*)> list(
      selection.controller.host() ? nullptr : opendir(folder.path().c_str()),
      closedir);
  // NOLINTNEXTLINE(concurrency-mt-unsafe): the stream is this call's own.
  while (const dirent* entry = list ? readdir(list.get()) : nullptr) {
    absl::string_view name = entry->d_name;
    int host = 0;
    if (absl::ConsumePrefix(&name, "policy.host") &&
        absl::SimpleAtoi(name, &host))
      policies[host];
  }
  for (auto& [host, policy] : policies) {
    absl::StatusOr<control::Policy> stored = folder.ReadPolicy(host);
    if (!stored.ok()) return stored.status();
    policy = *std::move(stored);
  }
  return policies;
}

}  // namespace mrc::ctl
