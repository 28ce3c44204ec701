// Two hosts, a and b, that are joined by veths and use the packet link.

#ifndef MRC_TESTS_LINK_PACKET_PACKET_FIXTURE_H_
#define MRC_TESTS_LINK_PACKET_PACKET_FIXTURE_H_

#include <gmock/gmock.h>
#include <linux/capability.h>
#include <sys/syscall.h>

#include <mutex>
#include <optional>

#include "link/link_fixture.h"
#include "link/network_namespace.h"
#include "os/steady_clock.h"
#include "system/process.h"

namespace mrc::test {

inline IpAddress Ip(const std::string& text) {
  return IpAddress::Parse(text).value();
}

// While it lives, the calling thread lacks one of the first 32 capabilities.
class WithoutCapability {
 public:
  explicit WithoutCapability(int which) {
    EXPECT_EQ(syscall(SYS_capget, &header_, sets_), 0);
    __user_cap_data_struct fewer[2] = {sets_[0], sets_[1]};
    fewer[0].effective &= ~(1U << which);
    EXPECT_EQ(syscall(SYS_capset, &header_, fewer), 0);
  }
  ~WithoutCapability() { syscall(SYS_capset, &header_, sets_); }

 private:
  __user_cap_header_struct header_ = {_LINUX_CAPABILITY_VERSION_3, 0};
  __user_cap_data_struct sets_[2] = {};
};

// The links' time stands still unless a test moves it, so no frame that waits
// is dropped because the machine is slow.
class PacketFixture : public LinkFixture {
 protected:
  static constexpr MacAddress kBroadcast = {0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF};

  struct Parcel {
    int plane = 0;
    int block = Qpn::kFirstBlock;
    uint32_t psn = 0;
    size_t size = 64;
    wire::Tunnel tunnel = wire::Tunnel::kSrv6;
    uint16_t port = wire::kMrcUdpPort;
  };

  void SetUp() override {
    MRC_SKIP_WITHOUT_NAMESPACES();
    now_ = SteadyClock().Now();
    a_.emplace().Join(b_.emplace(), 2, 9000);
    config_.link = LinkKind::kPacket;
    config_.transport.plan.planes = 2;
    config_.packet = {{"p0", "p1"}, {kBroadcast, kBroadcast}};
    environment_.logger =
        Logger(LogLevel::kWarn, [this](LogLevel, const std::string& line) {
          const std::lock_guard lock(log_mutex_);
          log_ += line + "\n";
        });
  }

  absl::StatusOr<Host> TryOpen(const NetworkNamespace& place,
                               const std::string& address) {
    const NetworkNamespace::Visit visit(place);
    config_.address = address.empty() ? IpAddress{} : Ip(address);
    return TryJoin();
  }
  Host Open(const NetworkNamespace& place, const std::string& address) {
    return TryOpen(place, address).value();
  }

  static Envelope EnvelopeTo(const Host& from, const IpAddress& to,
                             const Parcel& parcel) {
    Envelope envelope = EnvelopeOf(to.is_v4(), parcel.tunnel);
    envelope.addresses.source = from->info().address;
    envelope.addresses.destination = to;
    envelope.addresses.udp_port = parcel.port;
    envelope.ev.plane = PlaneId(parcel.plane);
    if (!to.is_v4()) envelope.addresses.outer_source = from->info().address;
    return envelope;
  }
  void Post(const Host& from, const Envelope& envelope,
            const wire::Packet& packet) {
    wire::TxFrame frame = BuildFrame(envelope, packet);
    std::memcpy(frame.header, &from->info().ports[frame.plane.index()],
                sizeof(wire::PortAddresses));
    from->link(0).Poll(now_);
    from->link(0).Send({&frame, 1}, now_);
  }
  // A Write, whose payload follows from its size and PSN.
  void Post(const Host& from, const IpAddress& to, const Parcel& parcel) {
    const Bytes payload = RandomBytes(parcel.size, parcel.psn);
    wire::Packet packet = WriteOf(payload);
    packet.bth.dest_qpn = Qpn::InBlock(parcel.block, 2);
    packet.bth.psn = Psn(parcel.psn);
    Post(from, EnvelopeTo(from, to, parcel), packet);
  }

  // Keeps `from` going until at least `count` frames have come.
  std::vector<Arrival> Await(const Host& from, const Host& to, size_t count = 1,
                             int engine = 0) {
    std::vector<Arrival> all;
    const bool came = Eventually([&] {
      from->link(0).Poll(now_);
      for (const Arrival& one : Drain(to, engine)) all.push_back(one);
      return all.size() >= count;
    });
    if (!came) throw std::runtime_error("too few frames came");
    return all;
  }
  std::vector<uint32_t> AwaitPsns(const Host& from, const Host& to,
                                  size_t count = 1, int engine = 0) {
    std::vector<uint32_t> psns;
    for (const Arrival& one : Await(from, to, count, engine)) {
      psns.push_back(one.packet.bth.psn.value());
    }
    return psns;
  }

  std::string Log() {
    const std::lock_guard lock(log_mutex_);
    return log_;
  }

  std::optional<NetworkNamespace> a_;
  std::optional<NetworkNamespace> b_;

 private:
  std::mutex log_mutex_;
  std::string log_;
};

}  // namespace mrc::test

#endif  // MRC_TESTS_LINK_PACKET_PACKET_FIXTURE_H_
