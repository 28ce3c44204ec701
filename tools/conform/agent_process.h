// Starts mrc_conform_agent and talks to it. Its source describes the commands.

#ifndef MRC_TOOLS_CONFORM_AGENT_PROCESS_H_
#define MRC_TOOLS_CONFORM_AGENT_PROCESS_H_

#include <sys/types.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/address.h"
#include "os/descriptor.h"

namespace mrc::conform {

// What the device under test says of itself.
struct DeviceLimits {
  IpAddress address;
  uint32_t capabilities = 0;  // enum mrc_device_cap
  int max_mpr = 0;
  int mpr_resolution = 0;
  int max_immediates = 0;
};

class AgentProcess {
 public:
  using Numbers = std::vector<uint64_t>;

  // `command` is for the shell.
  static absl::StatusOr<std::unique_ptr<AgentProcess>> Start(
      const std::string& command);
  ~AgentProcess();

  const DeviceLimits& device() const { return device_; }
  absl::StatusOr<Numbers> Call(const char* command, const Numbers& arguments);
  // Not ok once the agent has ended or hung.
  const absl::Status& health() const { return health_; }

 private:
  AgentProcess() = default;

  absl::Status Greet();
  absl::StatusOr<Numbers> ReadAnswer();
  absl::StatusOr<std::string> ReadLine();

  Descriptor socket_;
  pid_t pid_ = 0;
  std::string unread_;
  absl::Status health_;
  DeviceLimits device_;
};

}  // namespace mrc::conform

#endif  // MRC_TOOLS_CONFORM_AGENT_PROCESS_H_
