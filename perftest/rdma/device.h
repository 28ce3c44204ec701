// An open device, with its MRC context and protection domain.

#ifndef MRC_PERFTEST_RDMA_DEVICE_H_
#define MRC_PERFTEST_RDMA_DEVICE_H_

#include <bit>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/time.h"
#include "rdma/card.h"
#include "rdma/choice.h"
#include "rdma/library.h"

namespace mrc::perf {

class Device {
 public:
  // QPs use every port. This one serves where verbs wants a number.
  static constexpr uint8_t kPort = 1;

  // `faults` add to those of MRC_FAULTS. For several `threads`, our library is
  // asked for as many engines, unless MRC_ENGINES is set.
  static absl::StatusOr<std::unique_ptr<Device>> Open(
      const Library& library, const DeviceChoice& choice,
      const std::string& faults, uint64_t threads = 1);

  const Library& library() const { return library_; }
  const DeviceChoice& choice() const { return choice_; }
  const std::string& name() const { return name_; }
  // These two are empty and 0 for another vendor's device.
  std::string link() const { return info_.link != nullptr ? info_.link : ""; }
  uint32_t engines() const { return info_.engines; }
  // The times of faults count from here.
  Instant opened() const { return opened_; }
  const mrc_device_attr& limits() const { return limits_; }
  // Whether its planes are the kernel's interfaces.
  bool on_interfaces() const { return link() == "udp" || link() == "packet"; }
  int ports() const { return ports_; }
  // Those that it may use, the first choice first.
  const std::vector<Gid>& gids() const { return gids_; }
  ibv_gid gid() const { return std::bit_cast<ibv_gid>(gids_[0].bytes); }
  // What it has to say of the device.
  Card MakeCard(Rank from) const;
  // The port's, or -m if that is less.
  uint32_t mtu() const { return mtu_; }
  mrc_context* context() const { return context_.get(); }
  ibv_pd* domain() const { return domain_.get(); }

 private:
  Device(const Library& library, const DeviceChoice& choice)
      : library_(library), choice_(choice) {}

  absl::Status Find();
  // Succeeds with no context if none fits. Adds those that it saw to `names`.
  absl::Status Search(std::string& names);
  absl::Status TryOpen(ibv_device* device);
  absl::Status ReadPort();
  absl::Status ReadGids(int table_size);

  const Library& library_;
  DeviceChoice choice_;
  std::string name_;
  Instant opened_;
  mrc_device_attr limits_ = {};
  mrc_ext_device_info info_ = {};
  std::vector<Gid> gids_;
  std::string network_;
  int ports_ = 1;
  bool has_faults_ = false;
  uint32_t mtu_ = 0;
  Owned<ibv_context> verbs_;
  Owned<mrc_context> context_;
  Owned<ibv_pd> domain_;
};

}  // namespace mrc::perf

#endif  // MRC_PERFTEST_RDMA_DEVICE_H_
