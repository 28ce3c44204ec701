#include "preload/device_files.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <map>
#include <optional>
#include <string>

#include "absl/cleanup/cleanup.h"
#include "api/device_list.h"
#include "api/entry_point.h"
#include "api/verbs_objects.h"
#include "base/format.h"
#include "config/environment.h"
#include "os/runtime_folder.h"

namespace mrc::preload {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kSysfs = api::kSysfsFolder;
constexpr std::string_view kNodes = "/dev/infiniband";

// By path. A value is a file's line, or a link's target after kLink, or
// kFolder.
using Tree = std::map<std::string, std::string>;
constexpr char kLink[] = "-> ";
constexpr char kFolder[] = "/";

// The folder is named for its contents, so processes share it and none changes
// it.
std::optional<fs::path> Publish(const Tree& tree) {
  const absl::StatusOr<Environment> environment = ReadEnvironment();
  if (!environment.ok() || !OpenRuntimeFolder(environment->runtime_dir).ok())
    return std::nullopt;
  std::string all;
  for (const auto& [path, value] : tree)
    absl::StrAppend(&all, path, "\n", value, "\n");
  const fs::path folder = fs::absolute(environment->runtime_dir) /
                          Format(".sysfs-%x", std::hash<std::string>()(all));
  if (exists(folder)) return folder;
  const fs::path draft = absl::StrCat(folder.string(), ".", gettid());
  std::error_code ignored;
  const absl::Cleanup clean = [&] { remove_all(draft, ignored); };
  for (const auto& [path, value] : tree) {
    const fs::path file = draft / path;
    create_directories(value == kFolder ? file : file.parent_path());
    if (value.starts_with(kLink)) {
      fs::create_symlink(value.substr(std::strlen(kLink)), file);
    } else if (value != kFolder &&
               !(std::ofstream(file) << value << std::endl)) {
      return std::nullopt;
    }
  }
  // Another process may have been first.
  fs::rename(draft, folder, ignored);
  return folder;
}

// In groups of two bytes, as sysfs has GUIDs and GIDs.
std::string Grouped(std::span<const uint8_t> bytes) {
  std::string text;
  for (size_t i = 0; i < bytes.size(); i += 2)
    text += Format("%s%02x%02x", i != 0 ? ":" : "", bytes[i], bytes[i + 1]);
  return text;
}

// All that can be said without opening a device.
Tree DescribeDevices(std::span<ibv_device* const> devices) {
  Tree tree{{"dev", kFolder}, {"class", kFolder}};
  std::error_code ignored;
  for (const auto& [real, own] :
       {std::pair(kSysfs, "class/"), std::pair(kNodes, "dev/")}) {
    for (const auto& entry : fs::directory_iterator(real, ignored))
      tree[own + entry.path().filename().string()] =
          kLink + entry.path().string();
  }
  for (ibv_device* device : devices) {
    const std::string at = absl::StrCat("class/", device->name, "/");
    if (!tree.try_emplace(at.substr(0, at.size() - 1), kFolder).second)
      continue;
    // Programs only check that they could open it.
    tree[absl::StrCat("dev/", device->dev_name)] =
        absl::StrCat(kLink, "/dev/null");
    tree[at + "node_type"] = "1: CA";
    tree[at + "hca_type"] = tree[at + "node_desc"] = "libmrc";
    tree[at + "fw_ver"] = MRC_VERSION;
    tree[at + "node_guid"] = tree[at + "sys_image_guid"] =
        Grouped(std::bit_cast<std::array<uint8_t, 8>>(
            htobe64(api::DeviceGuid(*device))));
    tree[at + "ports"] = kFolder;
    // The first plane's NIC tells programs which CPUs and GPUs are near.
    const std::string interface = api::FirstInterface(*device);
    if (const fs::path nic = fs::path("/sys/class/net") / interface / "device";
        exists(nic / "net", ignored)) {
      tree[at + "device"] = kLink + nic.string();
    } else {
      tree[at + "device/net/" + interface] = kFolder;
      tree[at + "device/numa_node"] = "-1";
    }
  }
  return tree;
}

std::optional<Tree> DescribePorts(ibv_device* device) {
  ibv_context* context = ibv_open_device(device);
  if (context == nullptr) return std::nullopt;
  const absl::Cleanup close = [&] { ibv_close_device(context); };
  const Device& own = api::Ours(context)->device();
  const std::vector<IpAddress> gids = own.Gids();
  Tree tree{{"shared/pkeys/0", "0xffff"}};
  for (size_t i = 0; i < gids.size(); ++i) {
    tree[absl::StrCat("shared/gids/", i)] = Grouped(gids[i].bytes);
    tree[absl::StrCat("shared/gid_attrs/types/", i)] = "RoCE v2";
    tree[absl::StrCat("shared/gid_attrs/ndevs/", i)] =
        api::FirstInterface(*device);
  }
  for (int port = 1; port <= own.info().planes; ++port) {
    const std::string at = absl::StrCat("ports/", port, "/");
    const bool up = own.Carrier().contains(PlaneId(port - 1));
    tree[at + "state"] = up ? "4: ACTIVE" : "1: DOWN";
    tree[at + "phys_state"] = up ? "5: LinkUp" : "3: Disabled";
    tree[at + "link_layer"] = "Ethernet";
    tree[at + "rate"] =
        Format("%.0f Gb/sec", own.info().rate.BytesIn(8ns) / own.info().planes);
    for (const char* name : {"gids", "gid_attrs", "pkeys"})
      tree[at + name] = absl::StrCat(kLink, "../../shared/", name);
  }
  return tree;
}

// `rest` is what follows `root`. Nothing, if the path is not ours to answer.
std::optional<fs::path> Find(std::string_view root, const fs::path& rest) {
  const fs::path name = rest.empty() ? rest : *rest.begin();
  std::error_code ignored;
  if (!name.empty() && name != "." && exists(root / name, ignored))
    return std::nullopt;
  const auto devices = api::ListDevices();
  if (!devices.ok()) return std::nullopt;
  const fs::path within = rest.lexically_relative(name);
  const auto device =
      std::ranges::find_if(*devices, [&](const ibv_device* one) {
        return one->name == name || api::ShortName(*one) == name;
      });
  if (root == kSysfs && device != devices->end() && !within.empty() &&
      *within.begin() == "ports") {
    const std::optional<Tree> ports = DescribePorts(*device);
    const auto folder = ports ? Publish(*ports) : std::nullopt;
    return folder ? *folder / within : folder;
  }
  const auto folder = Publish(DescribeDevices(*devices));
  if (!folder) return folder;
  if (root == kNodes) return *folder / "dev" / rest;
  return *folder / "class" /
         (device != devices->end() ? (*device)->name / within : rest);
}

}  // namespace

Redirected::Redirected(const char* path) : given_(path) {
  // Our own calls come here too.
  static thread_local bool busy [[gnu::tls_model("initial-exec")]] = false;
  for (const std::string_view root : {kSysfs, kNodes}) {
    if (path == nullptr || std::strncmp(path, root.data(), root.size()) != 0 ||
        (path[root.size()] != '/' && path[root.size()] != '\0') || busy)
      continue;
    busy = true;
    const absl::Cleanup restore = [error = errno] {
      busy = false;
      errno = error;
    };
    try {
      if (const auto found =
              Find(root, fs::path(path + root.size()).relative_path()))
        own_ = strdup(found->c_str());
    } catch (const std::exception& exception) {
      api::ReportFailure(path, exception);
    }
  }
}

Redirected::~Redirected() { std::free(own_); }

}  // namespace mrc::preload
