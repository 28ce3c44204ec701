// One DPDK port: found or added, configured, started, and given back.

#ifndef MRC_LINK_DPDK_PORT_H_
#define MRC_LINK_DPDK_PORT_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "base/address.h"
#include "link/dpdk/interrupt_gate.h"
#include "link/dpdk/kernel_interface.h"
#include "link/dpdk/memif.h"
#include "link/dpdk/memif_listener.h"

struct rte_device;
struct rte_mempool;

namespace mrc::dpdk {

class Port {
 public:
  // Of each queue of a NIC.
  static constexpr uint16_t kDescriptors = 512;

  // `spec` is an entry of DpdkConfig::ports, and `mtu` is as there. `gate` is
  // required for a memif.
  static absl::StatusOr<std::unique_ptr<Port>> Open(const std::string& spec,
                                                    int queues,
                                                    std::optional<int> mtu,
                                                    InterruptGate* gate);
  Port(const Port&) = delete;
  Port& operator=(const Port&) = delete;
  ~Port();
  // Removes a port that Open added, and only stops any other. Destruction does
  // this if nobody has.
  void Close();

  // `pool` must outlive the port. With `chains`, it is to send frames that are
  // in several buffers.
  absl::Status Configure(rte_mempool* pool, bool chains);
  // For a memif client this dials the server, and fails if there is none.
  absl::Status Start();
  // No burst may be in progress, or follow before Start.
  void Stop();

  bool started() const { return started_; }
  uint16_t id() const { return id_; }
  const std::string& name() const { return name_; }
  bool is_memif() const { return memif_.has_value(); }
  const std::optional<Memif>& memif() const { return memif_; }
  rte_device* device() const { return device_; }
  bool is_virtual() const;
  const std::optional<KernelInterface>& interface() const { return interface_; }
  bool is_shared() const { return interface_ && interface_->shared; }
  // After Configure: it receives only what its flow rules take.
  bool is_isolated() const { return isolated_; }
  bool dials() const { return memif_ && !memif_->server; }
  // The buffers that its queues may hold. A memif copies, and holds none.
  int buffers_held() const;
  // The largest frame that it carries, without the FCS. Configure may lower it.
  uint32_t max_frame() const { return max_frame_; }
  uint16_t rx_descriptors() const { return rx_descriptors_; }

  // These ask the driver, which may be slow.
  MacAddress ReadMac() const;
  bool ReadCarrier() const;
  // Nothing while a NIC's link is down, or if its driver does not say.
  std::optional<double> ReadGbps() const;
  // Frames that have found a receive ring full. Nothing if it cannot say.
  std::optional<uint64_t> ReadMissed() const;

 private:
  Port(std::string name, int queues, InterruptGate* gate);

  absl::Status Claim(const std::string& spec);
  absl::Status ReadLimits(std::optional<int> mtu);
  absl::Status Isolate();

  std::string name_;
  uint16_t queues_;
  InterruptGate* gate_;
  uint16_t id_ = 0;
  bool added_ = false;
  std::optional<uint64_t> owner_;
  bool started_ = false;
  std::optional<Memif> memif_;
  std::unique_ptr<HangUpGuard> hang_up_guard_;
  std::optional<KernelInterface> interface_;
  bool isolated_ = false;
  uint16_t mtu_ = 0;
  bool sets_mtu_ = false;
  uint32_t max_frame_ = 0;
  uint64_t hashable_ = 0;
  bool can_chain_ = false;
  rte_device* device_ = nullptr;
  uint16_t rx_descriptors_ = kDescriptors;
  uint16_t tx_descriptors_ = kDescriptors;
};

}  // namespace mrc::dpdk

#endif  // MRC_LINK_DPDK_PORT_H_
