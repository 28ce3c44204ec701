#include "link/dpdk/port.h"

#include <rte_bus.h>
#include <rte_dev.h>
#include <rte_ethdev.h>
#include <rte_flow.h>

#include <algorithm>
#include <cassert>
#include <utility>

#include "base/error.h"
#include "link/dpdk/log_bridge.h"
#include "wire/frame.h"

namespace mrc::dpdk {
namespace {

// By iterator, which knows that 3b:00.0 and 0000:3B:00.0 are one device.
std::optional<uint16_t> FindPort(const std::string& name) {
  uint16_t id = 0;
  if (rte_eth_dev_get_port_by_name(name.c_str(), &id) == 0) return id;
  rte_dev_iterator iterator;
  if (rte_eth_iterator_init(&iterator, name.c_str()) != 0) return std::nullopt;
  id = rte_eth_iterator_next(&iterator);
  if (id == RTE_MAX_ETHPORTS) return std::nullopt;
  rte_eth_iterator_cleanup(&iterator);
  return id;
}

// A driver gives the most that its hardware carries, which says nothing of the
// switches.
bool ReachesNoSwitch(absl::string_view driver) {
  return Memif::IsNamed(driver) || driver == "net_ring" || driver == "net_null";
}

}  // namespace

Port::Port(std::string name, int queues, InterruptGate* gate)
    : name_(std::move(name)),
      queues_(static_cast<uint16_t>(queues)),
      gate_(gate) {}

absl::StatusOr<std::unique_ptr<Port>> Port::Open(const std::string& spec,
                                                 int queues,
                                                 std::optional<int> mtu,
                                                 InterruptGate* gate) {
  std::unique_ptr<Port> port(
      new Port(spec.substr(0, spec.find(',')), queues, gate));
  absl::Status status = port->Claim(spec);
  if (status.ok()) status = port->ReadLimits(mtu);
  if (!status.ok()) return status;
  return port;
}

absl::Status Port::Claim(const std::string& spec) {
  // A memif server listens from its probe on, and is not yet guarded.
  const InterruptGate::Alone alone(Memif::IsNamed(name_) ? gate_ : nullptr);
  std::optional<uint16_t> id = FindPort(name_);
  if (!id) {
    const bool memif = Memif::IsNamed(name_);
    const ErrorCapture errors;
    rte_dev_probe((memif ? WithQueueCheck(spec, queues_) : spec).c_str());
    const std::string cause = errors.Cause(ENODEV);
    id = FindPort(name_);
    if (!id) {
      return Error(ENODEV, "DPDK cannot open port ", name_, " (", cause, "); ",
                   memif ? "check its arguments, and that no other server has "
                           "its socket"
                         : "check its name and arguments, and that it is bound "
                           "to a DPDK driver (dpdk-devbind.py --status)");
    }
    added_ = true;
  }
  id_ = *id;
  memif_ = Memif::Of(id_);

  rte_eth_dev_owner owner = {0, "libmrc"};
  if (rte_eth_dev_owner_new(&owner.id) != 0 ||
      rte_eth_dev_owner_set(id_, &owner) != 0) {
    return Error(EBUSY, "DPDK port ", name_,
                 " is in use in this process; close the device that has it, or "
                 "list another port");
  }
  owner_ = owner.id;
  if (!memif_ || !memif_->server) return absl::OkStatus();
  auto guard = HangUpGuard::Create(memif_->socket);
  if (!guard.ok()) return guard.status();
  hang_up_guard_ = *std::move(guard);
  return absl::OkStatus();
}

absl::Status Port::ReadLimits(std::optional<int> mtu) {
  rte_eth_dev_info info;
  if (const int result = rte_eth_dev_info_get(id_, &info); result != 0) {
    return Error(-result, "DPDK port ", name_, " does not describe itself");
  }
  const int max_queues = std::min(info.max_rx_queues, info.max_tx_queues);
  if (queues_ > max_queues) {
    return Error(EINVAL, "DPDK port ", name_, " has ", max_queues,
                 " queue pairs; set engines to that or fewer");
  }
  // The MTU of a kernel interface is the host's to choose.
  interface_ = KernelInterface::Of(info);
  sets_mtu_ = !interface_ && !memif_;
  constexpr size_t kMost = wire::kMaxFrameSize - wire::kEthernetSize;
  size_t network =
      interface_ || ReachesNoSwitch(info.driver_name) ? kMost : RTE_ETHER_MTU;
  if (mtu) network = std::min<size_t>(*mtu, kMost);
  if (interface_) network = std::min<size_t>(network, interface_->mtu);
  mtu_ = static_cast<uint16_t>(std::min<size_t>(
      {network, info.max_mtu,
       info.max_rx_pktlen - RTE_ETHER_HDR_LEN - RTE_ETHER_CRC_LEN}));
  // A memif reports 1500 bytes, whatever its buffers hold.
  max_frame_ = static_cast<uint32_t>(
      memif_
          ? std::min<size_t>(memif_->buffer_size, network + wire::kEthernetSize)
          : mtu_ + wire::kEthernetSize);
  hashable_ = info.flow_type_rss_offloads & (RTE_ETH_RSS_IP | RTE_ETH_RSS_UDP);
  can_chain_ = (info.tx_offload_capa & RTE_ETH_TX_OFFLOAD_MULTI_SEGS) != 0 &&
               !(memif_ && memif_->shares_buffers);
  device_ = info.device;
  rte_eth_dev_adjust_nb_rx_tx_desc(id_, &rx_descriptors_, &tx_descriptors_);
  return absl::OkStatus();
}

Port::~Port() {
  const InterruptGate::Alone alone(memif_ ? gate_ : nullptr);
  Close();
}

void Port::Close() {
  Stop();
  hang_up_guard_.reset();
  rte_flow_error error;
  if (std::exchange(isolated_, false) && !added_)
    rte_flow_isolate(id_, 0, &error);
  if (const auto owner = std::exchange(owner_, std::nullopt)) {
    rte_eth_dev_owner_unset(id_, *owner);
  }
  rte_eth_dev_info info;
  if (!std::exchange(added_, false) || rte_eth_dev_info_get(id_, &info) != 0)
    return;
  rte_eth_dev_close(id_);
  rte_dev_remove(info.device);
  if (memif_) CloseAbandonedListener(memif_->socket);
}

// Or the driver would take every frame for the interface's MAC address, and
// every broadcast, from the kernel.
absl::Status Port::Isolate() {
  if (!is_shared() || isolated_) return absl::OkStatus();
  const ErrorCapture errors;
  rte_flow_error error{};
  const int result = rte_flow_isolate(id_, 1, &error);
  isolated_ = result == 0;
  // A virtual port that has no flow rules, as af_packet, only takes copies.
  if (isolated_ || (result == -ENOSYS && is_virtual())) return absl::OkStatus();
  return Error(-result, "DPDK port ", name_, " would cut the kernel off ",
               interface_->name, ", as it cannot be isolated (",
               error.message != nullptr ? error.message : errors.Cause(-result),
               "); ",
               result == -EBUSY ? "the program must not start it itself"
                                : "use the packet link");
}

absl::Status Port::Configure(rte_mempool* pool, bool chains) {
  if (chains && !can_chain_) {
    return Error(ENOTSUP, "DPDK port ", name_,
                 " cannot send from the program's memory; remove zero_copy "
                 "from [device.dpdk]");
  }
  if (absl::Status status = Isolate(); !status.ok()) return status;
  rte_eth_conf settings{};
  if (chains) settings.txmode.offloads = RTE_ETH_TX_OFFLOAD_MULTI_SEGS;
  settings.rxmode.mtu = mtu_;
  // No hash finds a frame's engine, but one spreads the work of handing over.
  if (queues_ > 1 && hashable_ != 0 && !isolated_) {
    settings.rxmode.mq_mode = RTE_ETH_MQ_RX_RSS;
    settings.rx_adv_conf.rss_conf.rss_hf = hashable_;
  }
  const ErrorCapture errors;
  const auto socket = static_cast<unsigned>(pool->socket_id);
  int result = rte_eth_dev_configure(id_, queues_, queues_, &settings);
  for (uint16_t queue = 0; queue < queues_ && result == 0; ++queue) {
    result = rte_eth_rx_queue_setup(id_, queue, rx_descriptors_, socket,
                                    nullptr, pool);
    if (result != 0) break;
    result =
        rte_eth_tx_queue_setup(id_, queue, tx_descriptors_, socket, nullptr);
  }
  // Some drivers do not pass rxmode.mtu on to the NIC, and a virtual function
  // may be refused jumbo frames only now.
  if (result == 0 && sets_mtu_) {
    const int refusal = rte_eth_dev_set_mtu(id_, mtu_);
    if (refusal != 0 && refusal != -ENOTSUP && mtu_ > RTE_ETHER_MTU) {
      mtu_ = RTE_ETHER_MTU;
      max_frame_ = mtu_ + wire::kEthernetSize;
      return Configure(pool, chains);
    }
  }
  if (result == 0) return absl::OkStatus();
  return Error(EIO, "DPDK port ", name_, " cannot be configured (",
               errors.Cause(-result), "); ",
               result == -EBUSY
                   ? "the program must not start it itself"
                   : "try fewer engines, or give DPDK more memory");
}

absl::Status Port::Start() {
  const ErrorCapture errors;
  const int result = rte_eth_dev_start(id_);
  started_ = result == 0;
  if (started_) return absl::OkStatus();
  return Error(EIO, "DPDK port ", name_, " did not start (",
               errors.Cause(-result), "); MRC_LOG=debug shows DPDK's log");
}

void Port::Stop() {
  if (!std::exchange(started_, false)) return;
  assert(!memif_ || gate_ == nullptr || gate_->is_shut());
  rte_flow_error error;
  if (isolated_) rte_flow_flush(id_, &error);
  rte_eth_dev_stop(id_);
}

bool Port::is_virtual() const {
  return absl::string_view(rte_bus_name(rte_dev_bus(device_))) == "vdev";
}

int Port::buffers_held() const {
  return memif_ ? 0 : queues_ * (rx_descriptors_ + tx_descriptors_);
}

MacAddress Port::ReadMac() const {
  rte_ether_addr address{};
  rte_eth_macaddr_get(id_, &address);
  return std::to_array(address.addr_bytes);
}

bool Port::ReadCarrier() const {
  rte_eth_link link;
  return started_ && rte_eth_link_get_nowait(id_, &link) == 0 &&
         link.link_status == RTE_ETH_LINK_UP;
}

std::optional<double> Port::ReadGbps() const {
  rte_eth_link link;
  if (rte_eth_link_get_nowait(id_, &link) != 0 ||
      (link.link_status != RTE_ETH_LINK_UP && !memif_) ||
      link.link_speed == RTE_ETH_SPEED_NUM_NONE ||
      link.link_speed == RTE_ETH_SPEED_NUM_UNKNOWN) {
    return std::nullopt;
  }
  return link.link_speed / 1e3;
}

// A full memif holds its sender back, and loses nothing.
std::optional<uint64_t> Port::ReadMissed() const {
  rte_eth_stats stats;
  if (memif_ || rte_eth_stats_get(id_, &stats) != 0) return std::nullopt;
  return stats.imissed;
}

}  // namespace mrc::dpdk
