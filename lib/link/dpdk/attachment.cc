// Opens a device on DPDK ports: the module's entry point.

#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_ethdev.h>
#include <rte_mbuf.h>

#include <algorithm>
#include <bit>
#include <deque>
#include <optional>
#include <utility>

#include "base/error.h"
#include "link/dpdk/dma_table.h"
#include "link/dpdk/dpdk_link.h"
#include "link/dpdk/eal.h"
#include "link/dpdk/flow_rules.h"
#include "link/dpdk/log_bridge.h"
#include "link/dpdk_module.h"

namespace mrc::dpdk {
namespace {

constexpr unsigned kPoolCacheSize = 256;
// Some NICs count a receive buffer in whole KiB.
constexpr uint16_t kNicBufferSize = 5 << 10;
// Less than a memif's bsize should be: its driver then takes one buffer for
// each frame, and not 32 for each burst.
constexpr uint16_t kMemifBufferSize = RTE_ALIGN_CEIL(wire::kMaxFrameSize, 64);
constexpr uint32_t kFrameOverhead = wire::kMaxFrameSize - wire::kMaxMtu;
constexpr uint32_t kMinMtu = 256;
// More than one core can send.
constexpr double kMaxGbps = 100;

class DpdkAttachment final : public Attachment {
 public:
  explicit DpdkAttachment(const Logger& logger) : log_(logger) {}
  ~DpdkAttachment() override;

  absl::Status Open(const DeviceConfig& config);

  const LinkInfo& info() const override { return info_; }
  Link& link(int engine) override { return *links_[engine]; }
  absl::Status CheckPeer(const IpAddress& peer) const override;
  absl::StatusOr<std::unique_ptr<DmaMapping>> MapForDma(const void* address,
                                                        size_t size,
                                                        bool on_gpu) override;

 private:
  absl::Status OpenPorts(const DeviceConfig& config);
  absl::StatusOr<std::vector<NeighbourSocket>> AdmitFrames(
      const DeviceConfig& config);
  using Pool = std::unique_ptr<rte_mempool, void (*)(rte_mempool*)>;

  absl::Status CreatePool(int engines);
  absl::Status PrepareZeroCopy(int engines);
  absl::Status Allocate(Pool& pool, const char* prefix, size_t count,
                        uint16_t private_size, uint16_t room);
  void Describe(const DeviceConfig& config);
  Rate ReadRate() const;
  bool AllMemif() const { return std::ranges::all_of(ports_, &Port::is_memif); }

  // Each needs those above it.
  LogListener log_;
  InterruptGate* gate_ = nullptr;
  Pool pool_{nullptr, rte_mempool_free};
  Pool chain_pool_{nullptr, rte_mempool_free};
  std::deque<ExternalFrames> externals_;  // For each engine, or none.
  std::vector<std::unique_ptr<Port>> ports_;
  std::optional<DmaTable> dma_;
  std::optional<PortMonitor> monitor_;
  std::vector<std::unique_ptr<DpdkLink>> links_;
  LinkInfo info_;
};

// A client redials a memif that closes, and may be gone before it is answered,
// on which DPDK panics. So no call is answered until the last memif has closed.
DpdkAttachment::~DpdkAttachment() {
  links_.clear();
  monitor_.reset();
  const InterruptGate::Alone alone(gate_);
  for (const std::unique_ptr<Port>& port : ports_) {
    if (port->is_memif()) port->Close();
  }
}

absl::Status DpdkAttachment::Open(const DeviceConfig& config) {
  absl::Status status = StartEal(config.dpdk);
  if (status.ok()) status = OpenPorts(config);
  if (status.ok()) status = CreatePool(config.engines);
  const bool zero_copy = config.dpdk.zero_copy;
  if (status.ok() && zero_copy) status = PrepareZeroCopy(config.engines);
  for (const std::unique_ptr<Port>& port : ports_) {
    if (status.ok()) status = port->Configure(pool_.get(), zero_copy);
    if (status.ok() && !port->dials()) status = port->Start();
  }
  if (!status.ok()) return status;
  auto neighbours = AdmitFrames(config);
  if (!neighbours.ok()) return neighbours.status();

  monitor_.emplace(ports_, *std::move(neighbours), gate_, log_.logger());
  links_.resize(config.engines);
  for (int engine = 0; engine < config.engines; ++engine) {
    links_[engine] = std::make_unique<DpdkLink>(
        DpdkLink::Shared{&info_, ports_, &*monitor_, gate_, pool_.get(),
                         links_},
        engine, zero_copy ? &externals_[engine] : nullptr);
  }
  Describe(config);
  return absl::OkStatus();
}

absl::Status DpdkAttachment::OpenPorts(const DeviceConfig& config) {
  if (std::ranges::any_of(config.dpdk.ports, Memif::IsNamed)) {
    const absl::StatusOr<InterruptGate*> gate = InterruptGate::Get();
    if (!gate.ok()) return gate.status();
    gate_ = *gate;
  }
  for (const std::string& spec : config.dpdk.ports) {
    auto port = Port::Open(spec, config.engines, config.dpdk.mtu, gate_);
    if (!port.ok()) return port.status();
    if ((*port)->max_frame() < kMinMtu + kFrameOverhead) {
      return Error(EINVAL, "DPDK port ", (*port)->name(), " carries only ",
                   (*port)->max_frame(), " bytes; raise its MTU or bsize to ",
                   kMinMtu + kFrameOverhead, " or more");
    }
    ports_.push_back(*std::move(port));
  }
  return absl::OkStatus();
}

// Has each port receive the device's frames, and requests for its address.
absl::StatusOr<std::vector<NeighbourSocket>> DpdkAttachment::AdmitFrames(
    const DeviceConfig& config) {
  std::vector<NeighbourSocket> sockets;
  for (size_t i = 0; i < ports_.size(); ++i) {
    const Port& port = *ports_[i];
    if (port.is_isolated()) {
      const absl::Status status =
          AddFlowRules(port, config, static_cast<uint16_t>(i % config.engines));
      if (!status.ok()) return status;
    }
    if (port.is_shared()) {
      auto socket = NeighbourSocket::Open(*port.interface(),
                                          {config.address, port.ReadMac()});
      if (!socket.ok()) return socket.status();
      sockets.push_back(*std::move(socket));
    } else if (!config.address.is_v4()) {
      // More drivers have this than a list of groups.
      rte_eth_allmulticast_enable(port.id());
    }
  }
  return sockets;
}

// Large enough for every queue to be full at once, so that no port starves.
absl::Status DpdkAttachment::CreatePool(int engines) {
  size_t count = engines * (2 * kPoolCacheSize + 3 * kMaxBatch +
                            ports_.size() * DpdkLink::kMaxBacklog +
                            (engines > 1 ? DpdkLink::kInboxSize : 0));
  for (const std::unique_ptr<Port>& port : ports_) {
    count += port->buffers_held();
  }
  return Allocate(pool_, "mrc_port", count, 0,
                  AllMemif() ? kMemifBufferSize : kNicBufferSize);
}

absl::Status DpdkAttachment::PrepareZeroCopy(int engines) {
  size_t count = engines * (2 * kPoolCacheSize +
                            ExternalFrames::kSegments * ports_.size() *
                                (DpdkLink::kMaxBacklog + kMaxBatch));
  uint32_t room = wire::kMaxHeaderSize;
  std::vector<rte_device*> nics;
  for (const std::unique_ptr<Port>& port : ports_) {
    count += port->buffers_held();
    if (port->is_memif()) {
      // Its driver joins a chain only if the pool's buffers exceed its own.
      room = std::max(room, port->memif()->buffer_size + 1);
    } else if (std::ranges::count(nics, port->device()) == 0) {
      nics.push_back(port->device());
    }
  }
  if (!nics.empty() && rte_eal_iova_mode() != RTE_IOVA_VA) {
    return Error(ENOTSUP,
                 "zero_copy needs virtual addresses for DMA; turn the IOMMU "
                 "on, or add \"--iova-mode=va\" to eal_args");
  }
  if (room > UINT16_MAX - RTE_PKTMBUF_HEADROOM) {
    return Error(EINVAL,
                 "a memif's bsize is too large for zero_copy; use 4352");
  }
  absl::Status status =
      Allocate(chain_pool_, "mrc_chain", count, ExternalFrames::kPrivateSize,
               static_cast<uint16_t>(room));
  if (!status.ok()) return status;
  for (int i = 0; i < engines; ++i) externals_.emplace_back(chain_pool_.get());
  dma_.emplace(std::move(nics), [this] {
    return std::ranges::any_of(externals_, &ExternalFrames::AnyAbandoned);
  });
  return absl::OkStatus();
}

absl::Status DpdkAttachment::Allocate(Pool& pool, const char* prefix,
                                      size_t count, uint16_t private_size,
                                      uint16_t room) {
  const uint16_t size = RTE_PKTMBUF_HEADROOM + room;
  const std::string name = absl::StrCat(prefix, ports_.front()->id());
  for (const int socket :
       {rte_eth_dev_socket_id(ports_.front()->id()), SOCKET_ID_ANY}) {
    pool.reset(rte_pktmbuf_pool_create(name.c_str(), count, kPoolCacheSize,
                                       private_size, size, socket));
    if (pool != nullptr) return absl::OkStatus();
  }
  return Error(ENOMEM, "DPDK has no room for ", (count * size >> 20) + 1,
               " MiB of buffers (", rte_strerror(rte_errno),
               "); reserve more huge pages (dpdk-hugepages.py --setup 1G) or, "
               "with --no-huge, raise -m in eal_args");
}

void DpdkAttachment::Describe(const DeviceConfig& config) {
  info_.address = config.address;
  info_.planes = static_cast<int>(ports_.size());
  uint32_t slots = 0;
  for (size_t i = 0; i < ports_.size(); ++i) {
    const Port& port = *ports_[i];
    info_.ports[i] = {
        config.dpdk.next_hops.empty() ? kBroadcast : config.dpdk.next_hops[i],
        port.ReadMac()};
    const uint32_t mtu = std::bit_floor(port.max_frame() - kFrameOverhead);
    if (mtu < info_.max_mtu) {
      info_.max_mtu = mtu;
      log_.logger().Log(
          LogLevel::kWarn, "DPDK port ", port.name(), " carries only ",
          port.max_frame(), " bytes, so the MTU is ", mtu, "; for more, raise ",
          port.is_memif()    ? "its bsize"
          : port.interface() ? "the MTU of its interface"
                             : "mtu in [device.dpdk] to the network's");
    }
    slots += port.rx_descriptors();
  }
  info_.rate = ReadRate();
  info_.base_rtt = 50us;
  if (config.engines > 1) slots = std::min(slots, DpdkLink::kInboxSize);
  // Half is left for replies, and for an uneven spread over the ports.
  info_.max_window = slots / 2 * info_.max_mtu;
}

// A port that is still down is taken to be like the fastest of the others.
Rate DpdkAttachment::ReadRate() const {
  double known = 0;
  double fastest = 0;
  int unknown = 0;
  for (const std::unique_ptr<Port>& port : ports_) {
    const double gbps = port->ReadGbps().value_or(0);
    known += gbps;
    fastest = std::max(fastest, gbps);
    unknown += gbps == 0 ? 1 : 0;
  }
  return Rate::Gbps(known == 0 ? kMaxGbps
                               : std::min(known + unknown * fastest, kMaxGbps));
}

absl::Status DpdkAttachment::CheckPeer(const IpAddress& peer) const {
  if (peer.is_v4() != info_.address.is_v4()) {
    return Error(EINVAL, "peer ", peer.ToString(), " and this device (",
                 info_.address.ToString(),
                 ") differ in IP version; configure both ends with the same");
  }
  if (peer == info_.address && AllMemif()) {
    return Error(EINVAL, "peer ", peer.ToString(),
                 " is this device, and a memif reaches only its other end; "
                 "give each end its own MRC_CONFIG and address");
  }
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<DmaMapping>> DpdkAttachment::MapForDma(
    const void* address, size_t size, bool on_gpu) {
  if (!dma_) return nullptr;
  if (on_gpu && std::ranges::any_of(ports_, &Port::is_virtual)) {
    return Error(ENOTSUP, "a virtual port copies with the CPU");
  }
  return dma_->Map(address, size, on_gpu);
}

}  // namespace
}  // namespace mrc::dpdk

void MrcAttachDpdk(const mrc::DeviceConfig& config, const mrc::Logger& logger,
                   absl::StatusOr<std::unique_ptr<mrc::Attachment>>* result) {
  auto attachment = std::make_unique<mrc::dpdk::DpdkAttachment>(logger);
  if (const absl::Status status = attachment->Open(config); !status.ok()) {
    *result = status;
    return;
  }
  *result = std::move(attachment);
}
