#include "link/dpdk/port.h"

#include <net/if.h>
#include <rte_bus.h>
#include <rte_dev.h>
#include <rte_ethdev.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "link/descriptor.h"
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

std::optional<int> KernelMtu(unsigned interface) {
  const Descriptor any(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  ifreq request{};
  if (if_indextoname(interface, request.ifr_name) == nullptr ||
      ioctl(any.get(), SIOCGIFMTU, &request) != 0) {
    return std::nullopt;
  }
  return request.ifr_mtu;
}

}  // namespace

Port::Port(std::string name, int queues, InterruptGate* gate)
    : name_(std::move(name)),
      queues_(static_cast<uint16_t>(queues)),
      gate_(gate) {}

absl::StatusOr<std::unique_ptr<Port>> Port::Open(const std::string& spec,
                                                 int queues,
                                                 InterruptGate* gate) {
  std::unique_ptr<Port> port(
      new Port(spec.substr(0, spec.find(',')), queues, gate));
  absl::Status status = port->Claim(spec);
  if (status.ok()) status = port->ReadLimits();
  if (!status.ok()) return status;
  return port;
}

absl::Status Port::Claim(const std::string& spec) {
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
  return absl::OkStatus();
}

absl::Status Port::ReadLimits() {
  rte_eth_dev_info info;
  if (const int result = rte_eth_dev_info_get(id_, &info); result != 0) {
    return Error(-result, "DPDK port ", name_, " does not describe itself");
  }
  const int max_queues = std::min(info.max_rx_queues, info.max_tx_queues);
  if (queues_ > max_queues) {
    return Error(EINVAL, "DPDK port ", name_, " has ", max_queues,
                 " queue pairs; set engines to that or fewer");
  }
  mtu_ = static_cast<uint16_t>(std::min<size_t>(
      {wire::kMaxFrameSize - wire::kEthernetSize, info.max_mtu,
       info.max_rx_pktlen - RTE_ETHER_HDR_LEN - RTE_ETHER_CRC_LEN}));
  // The MTU of a port that the kernel shares, as it does mlx5's, is the host's
  // to choose.
  const std::optional<int> shared_mtu = KernelMtu(info.if_index);
  if (shared_mtu)
    mtu_ = static_cast<uint16_t>(std::min<int>(mtu_, *shared_mtu));
  sets_mtu_ = !shared_mtu && !memif_;
  // A memif reports 1500 bytes, whatever its buffers hold.
  max_frame_ = static_cast<uint32_t>(
      memif_ ? std::min<size_t>(memif_->buffer_size, wire::kMaxFrameSize)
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

absl::Status Port::Configure(rte_mempool* pool, bool chains) {
  if (chains && !can_chain_) {
    return Error(ENOTSUP, "DPDK port ", name_,
                 " cannot send from the program's memory; remove zero_copy "
                 "from [device.dpdk]");
  }
  rte_eth_conf settings{};
  if (chains) settings.txmode.offloads = RTE_ETH_TX_OFFLOAD_MULTI_SEGS;
  settings.rxmode.mtu = mtu_;
  // No hash finds a frame's engine, but one spreads the work of handing over.
  if (queues_ > 1 && hashable_ != 0) {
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
  if (std::exchange(started_, false)) rte_eth_dev_stop(id_);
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
      link.link_speed == RTE_ETH_SPEED_NUM_NONE ||
      link.link_speed == RTE_ETH_SPEED_NUM_UNKNOWN) {
    return std::nullopt;
  }
  return link.link_speed / 1e3;
}

}  // namespace mrc::dpdk
