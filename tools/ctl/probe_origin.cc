#include "ctl/probe_origin.h"

#include <memory>
#include <utility>

#include "device/control_agent.h"
#include "device/device.h"

namespace mrc::ctl {

absl::StatusOr<ProbeOrigin> OpenProbeOrigin(const Selection& selection,
                                            std::optional<int> host) {
  if (absl::Status status = selection.controller.CheckPrivilege(); !status.ok())
    return status;
  DeviceConfig config = selection.device();
  Environment environment = selection.environment;
  if (!host) host = selection.controller.host();
  if (host) environment.host = host;

  const bool local = config.link == LinkKind::kLocal;
  if (local ? environment.host.has_value() : config.link == LinkKind::kDpdk) {
    auto opened =
        control::Controller::Open(config, environment.runtime_dir,
                                  local ? environment.host : std::nullopt);
    if (!opened.ok()) return opened.status();
    const auto controller =
        std::make_shared<control::Controller>(*std::move(opened));
    constexpr auto kDetail = control::ProcessStatus::Detail::kDevice;
    for (const auto& [slot, member] : local ? controller->Members(kDetail)
                                            : controller->AllMembers(kDetail)) {
      if (!member.ok())
        return Error(EIO,
                     local ? absl::StrCat("host ", slot, " is a process")
                           : "a process owns the ports",
                     ", but ", member.status().message());
      return ProbeOrigin{config.transport, member->address,
                         [controller](const control::ProbePlan& plan) {
                           return controller->Probe(plan);
                         }};
    }
  }
  // The two ends of a memif pair must have as many engines.
  if (config.link != LinkKind::kDpdk) config.engines = 1;
  auto opened = Device::Open(config, environment);
  if (!opened.ok()) return opened.status();
  const std::shared_ptr<Device> device = *std::move(opened);
  return ProbeOrigin{config.transport, device->info().address,
                     [device](const control::ProbePlan& plan) {
                       return device->agent().Probe(plan);
                     }};
}

}  // namespace mrc::ctl
