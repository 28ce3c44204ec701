#include "device/borrowed_ports.h"

#include <algorithm>
#include <cerrno>
#include <vector>

#include "base/error.h"
#include "os/doorbell.h"

namespace mrc {
namespace {

class SilentLink final : public Link {
 public:
  explicit SilentLink(PlaneSet carrier) : state_{.carrier = carrier} {}

  const LinkState& Poll(Instant /*now*/) override { return state_; }
  void Send(std::span<wire::TxFrame> /*frames*/, Instant /*now*/) override {}
  size_t Receive(std::span<wire::RxFrame> /*frames*/,
                 Instant /*now*/) override {
    return 0;
  }
  void Release() override {}
  bool PrepareWait() override { return true; }
  void Wait(Duration timeout) override { bell_.Wait(timeout); }
  void Wake() override { bell_.Wake(); }
  void AppendCounters(std::vector<NamedCounter>& /*out*/) const override {}

 private:
  LinkState state_;
  Doorbell bell_{};
};

class BorrowedAttachment final : public Attachment {
 public:
  BorrowedAttachment(const DeviceConfig& device,
                     const control::ProcessStatus& owner, PlaneSet carrier)
      : info_{.address = owner.address,
              .planes = device.transport.plan.planes,
              .max_mtu = owner.max_mtu} {
    for (int i = 0; i < device.engines; ++i)
      links_.push_back(std::make_unique<SilentLink>(carrier));
  }

  const LinkInfo& info() const override { return info_; }
  Link& link(int engine) override { return *links_[engine]; }
  absl::Status CheckPeer(const IpAddress& /*peer*/) const override {
    return absl::OkStatus();
  }

 private:
  LinkInfo info_;
  std::vector<std::unique_ptr<SilentLink>> links_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Attachment>> BorrowPorts(
    const control::Controller& controller) {
  const DeviceConfig& device = controller.device();
  if (device.link != LinkKind::kDpdk) return nullptr;
  const auto members =
      controller.Members(control::ProcessStatus::Detail::kDevice);
  if (members.empty()) return nullptr;
  const absl::StatusOr<control::ProcessStatus>& owner = members.front().status;
  if (!owner.ok()) {
    return Error(EBUSY, "another process owns the ports of ", device.name, ": ",
                 owner.status().message());
  }
  const absl::StatusOr<control::Policy> policy = controller.Read();
  if (!policy.ok()) return policy.status();
  // The owner shows a disabled port as down, and it may yet be enabled.
  const PlaneSet carrier(owner->carrier.bits() | policy->disabled_ports.bits());
  return std::make_unique<BorrowedAttachment>(device, *owner, carrier);
}

}  // namespace mrc
