#include "lab/site.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/error.h"
#include "config/environment.h"
#include "console/output.h"
#include "lab/topology.h"
#include "os/runtime_folder.h"

namespace mrc::lab {
namespace {

namespace fs = std::filesystem;

constexpr char kFolderName[] = "/mrc_lab.state";
// Where iproute2 looks. The names are symbolic links and not mounts, so they do
// not keep a namespace alive.
constexpr char kNamesFolder[] = "/run/netns/";

std::string DeviceFile(int host) {
  std::vector<std::string> interfaces;
  std::vector<std::string> next_hops;
  for (const Link& link : LinksOf(host)) {
    if (!link.to_host()) continue;
    interfaces.push_back(link.FarEnd().name);
    next_hops.push_back(
        absl::StrJoin(link.AtT0().mac, ":", [](std::string* out, uint8_t byte) {
          absl::StrAppendFormat(out, "%02x", byte);
        }));
  }
  return absl::StrFormat(R"([[device]]
name = "mrc0"
link = "packet"
address = "%s"

[device.packet]
interfaces = ["%s"]
next_hops = ["%s"]
)",
                         HostAddress(host).ToString(),
                         absl::StrJoin(interfaces, R"(", ")"),
                         absl::StrJoin(next_hops, R"(", ")"));
}

std::string HostsText(int hosts) {
  std::string text;
  for (int host = 0; host < hosts; ++host) {
    absl::StrAppend(&text, ManagementAddress(host).ToString(), " ",
                    HostName(host), "\n");
  }
  std::ifstream machine("/etc/hosts");
  return text.append(std::istreambuf_iterator<char>(machine), {});
}

}  // namespace

absl::StatusOr<Site> Site::FromEnvironment() {
  const absl::StatusOr<Environment> environment = ReadEnvironment();
  if (!environment.ok()) return environment.status();
  std::error_code error;
  Site site{fs::weakly_canonical(environment->runtime_dir + "/.", error),
            "mrc-"};
  if (error) {
    return Error(error.value(), "cannot use the runtime folder ",
                 environment->runtime_dir, ": ", error.message());
  }
  // Of a folder that does not exist yet, the last slash is kept.
  site.runtime_dir = fs::path(site.Folder()).parent_path();
  const char* chosen = std::getenv("MRC_RUNTIME_DIR");
  if (chosen != nullptr && *chosen != '\0') {
    absl::StrAppendFormat(
        &site.prefix, "%08x-",
        static_cast<uint32_t>(std::hash<std::string>()(site.runtime_dir)));
  }
  return site;
}

std::string Site::Folder() const { return runtime_dir + kFolderName; }

std::string Site::RuntimeDirOf(const std::string& name) const {
  return Folder() + "/" + name;
}

std::string Site::ConfigOf(const std::string& name) const {
  return RuntimeDirOf(name) + ".toml";
}

absl::StatusOr<std::unique_ptr<SiteClaim>> SiteClaim::Take(const Site& site) {
  const bool had_runtime_dir = access(site.runtime_dir.c_str(), F_OK) == 0;
  const absl::Status usable = OpenRuntimeFolder(site.runtime_dir).status();
  if (!usable.ok()) return usable;

  const std::string path = site.Folder();
  if (mkdir(path.c_str(), 0700) != 0 && errno != EEXIST) {
    return SystemError("cannot create " + path);
  }
  Descriptor folder(
      open(path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  // On a host of a lab the folder is a symbolic link to that lab's.
  const absl::Status busy =
      Error(EBUSY, "a lab is already up in ", site.runtime_dir,
            "; end it with `mrc_lab down`, or set another MRC_RUNTIME_DIR");
  if (!folder.valid() || flock(folder.get(), LOCK_EX | LOCK_NB) != 0) {
    const bool taken = errno == EWOULDBLOCK || fs::is_symlink(path);
    return taken ? busy : SystemError("cannot lock " + path);
  }
  std::unique_ptr<SiteClaim> claim(
      new SiteClaim(site, std::move(folder), !had_runtime_dir));
  if (!claim->FolderIsOurs()) return busy;

  claim->RemoveNames("/proc/");
  std::error_code error;
  for (const auto& entry : fs::directory_iterator(path, error)) {
    fs::remove_all(entry, error);
  }
  return claim;
}

SiteClaim::~SiteClaim() {
  RemoveNames(absl::StrCat("/proc/", getpid(), "/"));
  std::error_code ignored;
  if (FolderIsOurs()) fs::remove_all(site_.Folder(), ignored);
  if (made_runtime_dir_) rmdir(site_.runtime_dir.c_str());
}

// Somebody may have removed it, and another lab made a new one.
bool SiteClaim::FolderIsOurs() const {
  std::error_code missing;
  return fs::equivalent(absl::StrCat("/proc/self/fd/", folder_.get()),
                        site_.Folder(), missing);
}

void SiteClaim::RemoveNames(const std::string& target) const {
  for (int host = kNone; host < kMaxHosts; ++host) {
    const std::string name =
        kNamesFolder +
        site_.NamespaceOf(host == kNone ? kFabricName : HostName(host));
    std::error_code missing;
    if (fs::read_symlink(name, missing).string().starts_with(target)) {
      unlink(name.c_str());
    }
  }
}

absl::Status SiteClaim::WriteHostFiles(int hosts) {
  absl::Status status = WriteFile(site_.HostsFile(), HostsText(hosts));
  for (int host = 0; host < hosts && status.ok(); ++host) {
    // Hosts share no runtime state, but mrc_lab on one still finds this lab.
    const std::string own = site_.RuntimeDirOf(HostName(host));
    if (mkdir(own.c_str(), 0700) != 0 ||
        symlink("..", (own + kFolderName).c_str()) != 0) {
      return SystemError("cannot create " + own);
    }
    status = WriteFile(site_.ConfigOf(HostName(host)), DeviceFile(host));
  }
  return status;
}

absl::Status SiteClaim::NameNamespaces(
    const std::map<std::string, std::string>& paths) {
  mkdir(kNamesFolder, 0755);
  for (const auto& [name, path] : paths) {
    const std::string link = kNamesFolder + site_.NamespaceOf(name);
    if (symlink(path.c_str(), link.c_str()) == 0) continue;
    if (errno != EEXIST) return SystemError("cannot create " + link);
    return Error(EEXIST, "there is already a network namespace ",
                 site_.NamespaceOf(name),
                 "; delete it with `ip netns delete`, or set another "
                 "MRC_RUNTIME_DIR");
  }
  return absl::OkStatus();
}

}  // namespace mrc::lab
