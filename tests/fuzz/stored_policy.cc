#include "fuzz/stored_policy.h"

#include <algorithm>
#include <cstring>
#include <string>

#include "controller/archive.h"
#include "controller/policy_rules.h"
#include "policy/steering.h"

namespace mrc::fuzz {
namespace {

using control::EvMode;
using control::Policy;
using control::ProfileState;
using fabric::EntropyMode;

DeviceConfig ChooseDevice(Choices& choices) {
  DeviceConfig device;
  device.link = choices.OneIn(8) ? LinkKind::kUdp : LinkKind::kLocal;
  device.transport.plan.planes = choices.Among({2, 1, 8, kMaxPlanes});
  device.transport.plan.t1_per_plane = choices.Among({2, 1, 32});
  device.transport.entropy = EntropyMode(choices.Below(3));
  device.transport.srh =
      choices.Flag() && device.transport.entropy == EntropyMode::kSrv6;
  return device;
}

// A checksum guards the file, so what is in it was once a value of its type.
void MakeValuesValid(Policy& policy) {
  const auto mend = [](bool& flag) {
    uint8_t byte = 0;
    std::memcpy(&byte, &flag, 1);
    flag = byte != 0;
  };
  policy.denials.clear();
  for (auto& [id, profile] : policy.ev_profiles) {
    mend(profile.reports_good);
    mend(profile.reports_bad);
    for (control::EvEntry& entry : profile.evs) mend(entry.denied);
    profile.mode = std::min(profile.mode, EvMode::kGenerated);
  }
}

void RequireEveryEvSteered(const Policy& policy, const DeviceConfig& device) {
  const control::Steering steering(policy, device.transport, {});
  for (const auto& [id, profile] : policy.ev_profiles) {
    const auto plan = steering.FindEvPlan(id);
    MRC_REQUIRE((plan != nullptr) == (profile.state == ProfileState::kOnline));
    if (plan == nullptr) continue;
    MRC_REQUIRE(std::ranges::count_if(plan->entries, [](const auto& entry) {
                  return entry.value.port != 0;
                }) == std::ssize(profile.evs));
  }
}

}  // namespace

void CheckStoredPolicy(Choices choices) {
  const DeviceConfig first = ChooseDevice(choices);
  const DeviceConfig later = ChooseDevice(choices);
  const size_t count = choices.Byte();
  std::optional<Policy> policy =
      control::Unpack<Policy>(choices.rest_as_text());
  if (!policy) return;
  MakeValuesValid(*policy);
  const std::string packed = control::Pack(*policy);
  const std::optional<Policy> again = control::Unpack<Policy>(packed);
  MRC_REQUIRE(again && control::Pack(*again).size() == packed.size());
  MRC_REQUIRE(!control::Unpack<Policy>(packed.substr(0, packed.size() - 1)));

  // Formats are admitted before the profiles that use them are filled.
  absl::Status status;
  for (const auto& [id, format] : policy->formats) {
    status.Update(control::Check(format, first));
  }
  for (auto& [id, profile] : policy->ev_profiles) {
    if (status.ok() && profile.mode != EvMode::kExplicit) {
      status = control::Populate(profile, count, *policy, first);
    }
  }
  if (status.ok()) status = control::Admit({}, *policy, first);
  if (!status.ok()) return MRC_REQUIRE(status.message().size() > 10);

  const size_t evs = control::CountEvs(*policy);
  control::DropUnfit(*policy, first, {});
  MRC_REQUIRE(control::CountEvs(*policy) == evs);
  RequireEveryEvSteered(*policy, first);
  control::DropUnfit(*policy, later, {});
  RequireEveryEvSteered(*policy, later);
}

std::vector<Bytes> StoredPolicySeeds() {
  std::vector<Bytes> seeds;
  for (const EvMode mode :
       {EvMode::kAuto, EvMode::kExplicit, EvMode::kGenerated}) {
    Policy policy;
    policy.formats[1] = {ProfileState::kOnline, EntropyMode::kSrv6, {32, 16}};
    policy.ev_profiles[2] = {
        .state = ProfileState::kOnline,
        .mode = mode,
        .format = 1,
        .fields = {{32, fabric::AddressPlan{}.locator}, {16, 0x4000, 0, 3, 3}},
        .evs = {{.value = {.bytes = {0x80}, .port = 1}}}};
    policy.cc_profiles[3].state = ProfileState::kOnline;
    Bytes& seed = seeds.emplace_back(10);
    seed.push_back(4);
    for (const char byte : control::Pack(policy)) seed.push_back(byte);
  }
  return seeds;
}

}  // namespace mrc::fuzz
