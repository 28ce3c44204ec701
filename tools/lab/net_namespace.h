// A network namespace that lasts as long as this object, and its interfaces.

#ifndef MRC_LAB_NET_NAMESPACE_H_
#define MRC_LAB_NET_NAMESPACE_H_

#include <cstdint>
#include <map>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "lab/topology.h"
#include "os/descriptor.h"
#include "os/rtnetlink.h"

namespace mrc::lab {

struct InterfaceState {
  bool up = false;
  bool carrier = false;
  rtnl_link_stats64 counters{};
};

class NetNamespace {
 public:
  // Also moves the calling thread into it. Its loopback interface is up, and
  // the others will have no IPv6, so that the kernel sends nothing on them.
  static absl::StatusOr<NetNamespace> Create();

  // Moves the calling thread into it.
  absl::Status Enter() const;
  // A file that any process can open to enter it.
  std::string Path() const;

  // Both ends are up afterwards.
  absl::Status AddVeth(const End& end, NetNamespace& other, const End& peer);
  absl::Status AddBridge(const std::string& name, int index);
  absl::Status AddToBridge(int index, int bridge);
  absl::Status AddAddress(int index, const IpAddress& address, int prefix);
  absl::Status SetUp(int index, bool up);

  // Gives the interface's incoming frames to the namespace's one tc program.
  absl::Status AddIngress(int index);
  // Requires an earlier AddIngress.
  absl::Status SetIngressProgram(int program);

  // By index.
  absl::StatusOr<std::map<int, InterfaceState>> Interfaces();

 private:
  NetNamespace(Descriptor file, kernel::Rtnetlink kernel)
      : file_(std::move(file)), kernel_(std::move(kernel)) {}

  absl::Status Tell(const kernel::Request& request, const std::string& action);

  Descriptor file_;
  kernel::Rtnetlink kernel_;
};

}  // namespace mrc::lab

#endif  // MRC_LAB_NET_NAMESPACE_H_
