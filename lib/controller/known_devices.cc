#include "controller/known_devices.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <nlohmann/json.hpp>

#include "absl/strings/ascii.h"
#include "controller/other_users.h"

namespace mrc::control {
namespace {

constexpr char kDescriptionName[] = "device";

std::optional<DeviceConfig> ReadDescription(const Descriptor& folder) try {
  const auto json = nlohmann::json::parse(
      ReadOwnersFile(folder, kDescriptionName).value_or(""));
  const auto number = [&](const char* key, int least, int most) {
    return static_cast<int>(
        std::clamp<double>(json.at(key).get<double>(), least, most));
  };
  DeviceConfig device;
  device.name = json.at("name");
  device.address = IpAddress::Parse(json.at("address").get<std::string>())
                       .value_or(IpAddress{});
  device.link = static_cast<LinkKind>(number("link", 0, UINT8_MAX));
  device.engines = number("engines", 1, INT32_MAX);
  device.transport.entropy = static_cast<fabric::EntropyMode>(
      number("entropy", 0, static_cast<int>(fabric::EntropyMode::kUdp)));
  fabric::AddressPlan& plan = device.transport.plan;
  plan.planes = number("planes", 1, kMaxPlanes);
  plan.t1_per_plane = number("t1_per_plane", 1, INT32_MAX);
  plan.host_bits = number("host_bits", 0, kMaxHostBits);
  if (!std::ranges::all_of(device.name, absl::ascii_isprint))
    return std::nullopt;
  return device;
} catch (const nlohmann::json::exception&) {
  return std::nullopt;
}

}  // namespace

void MakeKnown(const StateFolder& folder, const DeviceConfig& device) {
  const fabric::AddressPlan& plan = device.transport.plan;
  const std::string text = nlohmann::json{
      {"name", device.name},
      {"address", device.address.ToString()},
      {"link", static_cast<int>(device.link)},
      {"engines", device.engines},
      {"entropy", static_cast<int>(device.transport.entropy)},
      {"planes", plan.planes},
      {"t1_per_plane", plan.t1_per_plane},
      {"host_bits",
       plan.host_bits}}.dump();
  if (ReadOwnersFile(folder.folder(), kDescriptionName) != text)
    folder.Write(kDescriptionName, text).IgnoreError();
}

std::vector<DeviceConfig> KnownDevices(const std::string& runtime_dir) {
  namespace fs = std::filesystem;
  std::error_code error;
  const std::string own = fs::canonical(runtime_dir, error);
  std::vector<std::string> parents;
  if (geteuid() == 0 && IsDefaultRuntimeDir(runtime_dir)) {
    for (const std::string& parent : FindRuntimeFolders(true))
      if (parent != own) parents.push_back(parent);
  }
  // Last, as root's may be only a copy of an earlier description.
  parents.push_back(own);
  std::map<std::string, DeviceConfig> by_folder;
  for (const std::string& parent : parents) {
    for (fs::directory_iterator entry(parent, error);
         entry != fs::directory_iterator(); entry.increment(error)) {
      const std::string name = entry->path().filename();
      if (!name.starts_with(kFolderPrefix)) continue;
      const std::optional<DeviceConfig> device =
          ReadDescription(OpenFolderWithoutLinks(entry->path()));
      // So that a name leads to no other folder.
      if (device && StateFolder::NameFor(*device) == name)
        by_folder.emplace(name, *device);
    }
  }
  std::vector<DeviceConfig> devices;
  devices.reserve(by_folder.size());
  for (const auto& [name, device] : by_folder) devices.push_back(device);
  return devices;
}

}  // namespace mrc::control
