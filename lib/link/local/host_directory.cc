#include "link/local/host_directory.h"

#include <fcntl.h>
#include <sys/random.h>
#include <sys/stat.h>

#include <cerrno>
#include <utility>

#include "base/error.h"
#include "os/runtime_folder.h"

namespace mrc {
namespace {

// The number names the layout of this file and of the rings.
constexpr char kTableName[] = "local-1.hosts";

}  // namespace

absl::StatusOr<std::unique_ptr<HostDirectory>> HostDirectory::Join(
    const std::string& folder, std::optional<int> wanted, int limit) {
  if (wanted && (*wanted < 0 || *wanted >= limit)) {
    return Error(EINVAL, "MRC_HOST is ", *wanted,
                 ", but the local fabric's hosts are numbered 0 to ",
                 limit - 1);
  }
  absl::StatusOr<Descriptor> opened = OpenRuntimeFolder(folder);
  if (!opened.ok()) return opened.status();

  std::unique_ptr<HostDirectory> directory(new HostDirectory);
  directory->folder_path_ = folder;
  directory->folder_ = *std::move(opened);
  absl::Status status = directory->OpenTable();
  if (status.ok()) status = directory->Claim(wanted, limit);
  if (!status.ok()) return status;
  return directory;
}

HostDirectory::~HostDirectory() {
  if (host_ >= 0) Withdraw();
}

absl::Status HostDirectory::OpenTable() {
  const std::string action =
      absl::StrCat("cannot open ", folder_path_, "/", kTableName);
  file_ = Descriptor(openat(folder_.get(), kTableName,
                            O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600));
  if (!file_.valid()) return SystemError(action);
  // With a sparse file, a full disk would be a SIGBUS later on.
  errno = posix_fallocate(file_.get(), 0, sizeof(Table));
  if (errno != 0) return SystemError(action);
  table_ = MapShared<Table>(file_);
  if (!table_) return SystemError(action);

  uint64_t id = 0;
  if (getentropy(&id, sizeof id) != 0) return SystemError("getentropy");
  uint64_t unset = 0;
  table_->fabric_id.compare_exchange_strong(unset, id | 1);
  return absl::OkStatus();
}

absl::Status HostDirectory::Claim(std::optional<int> wanted, int limit) {
  const int end = wanted ? *wanted + 1 : limit;
  for (int host = wanted.value_or(0); host < end; ++host) {
    auto hold = ProcessLock::Take(folder_, kTableName, host);
    if (hold.ok()) {
      hold_ = *std::move(hold);
      host_ = host;
      Withdraw();  // For a predecessor that was killed.
      return absl::OkStatus();
    }
    if (const int error = ErrnoOf(hold.status()); error != EAGAIN) {
      return Error(error, "cannot lock ", folder_path_, "/",
                   hold.status().message());
    }
  }
  if (wanted) {
    return Error(EADDRINUSE, "host ", *wanted, " of the local fabric in ",
                 folder_path_, " is in use; change MRC_HOST, or unset it");
  }
  return Error(EADDRINUSE, "all ", limit, " hosts of the local fabric in ",
               folder_path_, " are in use; set another MRC_RUNTIME_DIR");
}

void HostDirectory::Withdraw() {
  std::atomic<uint32_t>& generation = entry(host_).generation;
  if (HostEntry::IsUp(generation.load())) ++generation;
}

void HostDirectory::Announce(int engines) {
  HostEntry& own = entry(host_);
  for (HostEntry::Engine& engine : own.engines) engine.doorbell.Reset();
  own.engine_count.store(engines);
  generation_ = ++own.generation;
}

bool HostDirectory::IsAlive(int host, uint32_t generation) const {
  if (!HostEntry::IsUp(generation) ||
      entry(host).generation.load() != generation)
    return false;
  return host == host_ || ProcessLock::IsHeld(file_, host);
}

}  // namespace mrc
