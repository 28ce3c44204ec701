// Which processes are hosts of the local fabric: a file in the runtime folder.

#ifndef MRC_LINK_LOCAL_HOST_DIRECTORY_H_
#define MRC_LINK_LOCAL_HOST_DIRECTORY_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "base/ids.h"
#include "os/descriptor.h"
#include "os/doorbell.h"
#include "os/process_lock.h"

namespace mrc {

// What a host shows to the others. It changes seldom, so reading it is cheap.
struct alignas(64) HostEntry {
  struct Engine {
    Doorbell doorbell;
    // Rises after each message to the engine's mailbox.
    std::atomic<uint32_t> mail;
  };

  static constexpr bool IsUp(uint32_t generation) {
    return generation % 2 == 1;
  }

  // Rises when the host comes or goes. A killed host is left looking up.
  std::atomic<uint32_t> generation;
  std::atomic<uint32_t> engine_count;
  Engine engines[kMaxEngines];
};

// Holds one host number. The hold is a lock on one byte of the file, which the
// kernel drops when the process dies, whatever children it leaves.
class HostDirectory {
 public:
  static constexpr int kMaxHosts = 1024;

  // Takes the number `wanted`, or else the lowest free one, below `limit`.
  // Creates the folder if need be, and refuses one that others could write.
  static absl::StatusOr<std::unique_ptr<HostDirectory>> Join(
      const std::string& folder, std::optional<int> wanted, int limit);
  ~HostDirectory();

  // Lets others send to this host. Its mailboxes must be open.
  void Announce(int engines);

  int host() const { return host_; }
  uint32_t generation() const { return generation_; }
  // Random, and the same for all who share the folder.
  uint64_t fabric_id() const { return table_->fabric_id.load(); }
  HostEntry& entry(int host) const { return table_->hosts[host]; }
  // Whether that generation of the host still runs. Makes a system call.
  bool IsAlive(int host, uint32_t generation) const;

  const std::string& folder_path() const { return folder_path_; }
  const Descriptor& folder() const { return folder_; }

 private:
  struct Table {
    std::atomic<uint64_t> fabric_id;
    HostEntry hosts[kMaxHosts];
  };

  HostDirectory() = default;
  absl::Status OpenTable();
  absl::Status Claim(std::optional<int> wanted, int limit);
  void Withdraw();

  std::string folder_path_;
  Descriptor folder_;
  Descriptor file_;
  Mapping<Table> table_;
  ProcessLock hold_;
  int host_ = -1;
  uint32_t generation_ = 0;
};

}  // namespace mrc

#endif  // MRC_LINK_LOCAL_HOST_DIRECTORY_H_
