// A controller's hold on a device, which it need not have open. Thread-safe.

#ifndef MRC_CONTROLLER_CONTROLLER_H_
#define MRC_CONTROLLER_CONTROLLER_H_

#include <optional>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "controller/state_folder.h"
#include "policy/messages.h"

namespace mrc::control {

// Whether this process has that CAP_* in its effective set.
bool HasCapability(int capability);

class Controller {
 public:
  // A process that has the device open. On the local link, its slot is its
  // host.
  struct Member {
    int slot = 0;
    absl::StatusOr<ProcessStatus> status;
  };

  // `host` narrows a local device to one of its hosts.
  static absl::StatusOr<Controller> Open(
      const DeviceConfig& device, const std::string& runtime_dir,
      std::optional<int> host = std::nullopt);

  const DeviceConfig& device() const { return device_; }
  const StateFolder& folder() const { return folder_; }
  std::optional<int> host() const { return host_; }

  // EPERM without CAP_NET_ADMIN, unless the device needs no privilege. The
  // runtime folder's mode sees to its ownership.
  absl::Status CheckPrivilege() const;

  absl::StatusOr<Policy> Read() const { return folder_.ReadPolicy(host_); }
  // Stores the edited policy, unless `edit` fails or it breaks a rule. On
  // return, every process that is running has applied it: for root, those of
  // all users.
  absl::Status Change(absl::FunctionRef<absl::Status(Policy&)> edit) const;

  // Whether AllMembers would find any, but without calling them.
  bool IsOpenAnywhere() const;
  // Those of this folder. Leaves out any that end meanwhile.
  std::vector<Member> Members(ProcessStatus::Detail detail) const;
  // For root, also those of the device's other folders.
  std::vector<Member> AllMembers(ProcessStatus::Detail detail) const;
  // Through the first process that can send them. ENOTCONN if there is none.
  absl::StatusOr<ProbeResults> Probe(const ProbePlan& plan) const;

 private:
  Controller(DeviceConfig device, StateFolder folder, std::optional<int> host)
      : device_(std::move(device)), folder_(std::move(folder)), host_(host) {}

  std::vector<int> SlotsIn(const StateFolder& folder) const;
  void AddMembers(const StateFolder& folder, ProcessStatus::Detail detail,
                  std::vector<Member>& members) const;
  absl::Status Announce(const StateFolder& folder) const;
  absl::StatusOr<ProbeResults> ProbeFrom(const StateFolder& folder,
                                         const ProbePlan& plan) const;
  absl::Status CheckUnused(const Policy& present, const Policy& next) const;

  DeviceConfig device_;
  StateFolder folder_;
  std::optional<int> host_;
};

}  // namespace mrc::control

#endif  // MRC_CONTROLLER_CONTROLLER_H_
