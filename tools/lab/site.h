// Where a lab keeps its files, and what its namespaces are called.

#ifndef MRC_LAB_SITE_H_
#define MRC_LAB_SITE_H_

#include <map>
#include <memory>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "os/descriptor.h"

namespace mrc::lab {

// Each MRC_RUNTIME_DIR has room for one lab.
struct Site {
  static absl::StatusOr<Site> FromEnvironment();

  std::string Folder() const;
  std::string HostsFile() const { return Folder() + "/hosts"; }
  // These take "fabric", "host0" and so on.
  std::string RuntimeDirOf(const std::string& name) const;
  std::string ConfigOf(const std::string& name) const;
  std::string NamespaceOf(const std::string& name) const {
    return prefix + name;
  }

  std::string runtime_dir;
  std::string prefix;
};

// The sole right to a site. Taking it clears away what a lab that was killed
// has left, and its end removes everything that was put there.
class SiteClaim {
 public:
  // EBUSY if another process has it.
  static absl::StatusOr<std::unique_ptr<SiteClaim>> Take(const Site& site);
  ~SiteClaim();

  absl::Status WriteHostFiles(int hosts);
  // Names the namespaces for `ip -n`. Takes Network::Namespaces.
  absl::Status NameNamespaces(const std::map<std::string, std::string>& paths);

 private:
  SiteClaim(Site site, Descriptor folder, bool made_runtime_dir)
      : site_(std::move(site)),
        folder_(std::move(folder)),
        made_runtime_dir_(made_runtime_dir) {}

  bool FolderIsOurs() const;
  // Those that lead to a path that starts with `target`.
  void RemoveNames(const std::string& target) const;

  const Site site_;
  const Descriptor folder_;  // Locked.
  const bool made_runtime_dir_;
};

}  // namespace mrc::lab

#endif  // MRC_LAB_SITE_H_
