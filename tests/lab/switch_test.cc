// The eBPF switches, frame by frame, against the emulated ones of lib/fabric.

#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/if_ether.h>
#include <net/if.h>
#include <netpacket/packet.h>
#include <poll.h>
#include <sched.h>
#include <sys/socket.h>

#include <bit>

#include "fabric/fault.h"
#include "fabric/forwarding.h"
#include "lab/lab_fixture.h"
#include "os/steady_clock.h"
#include "wire/packet_builder.h"

namespace mrc::test {
namespace {

using fabric::Route;
using wire::Tunnel;

constexpr fabric::AddressPlan kPlan;
constexpr wire::DscpMap kDscp;
constexpr int kHosts = 3;
constexpr Route kRoute = {PlaneId(3), 0, 0, 7, 1, 1};

// The emulated switches leave the source address as it is.
Bytes WithoutSourceMac(Bytes frame) {
  if (frame.size() > 12) std::fill_n(&frame[6], 6, 0);
  return frame;
}

// A packet socket on all of a host's ports.
class Host {
 public:
  explicit Host(const std::string& space) {
    const Descriptor home(open("/proc/self/ns/net", O_RDONLY));
    const Descriptor there(open(("/run/netns/" + space).c_str(), O_RDONLY));
    if (setns(there.get(), CLONE_NEWNET) != 0) throw std::runtime_error(space);
    socket_ = Descriptor(
        socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, htons(ETH_P_IPV6)));
    for (int plane = 0; plane < kPlan.planes; ++plane) {
      ports_.push_back(static_cast<int>(
          if_nametoindex(("p" + std::to_string(plane)).c_str())));
    }
    EXPECT_EQ(setns(home.get(), CLONE_NEWNET), 0);
    const int room = 16 << 20;
    setsockopt(socket_.get(), SOL_SOCKET, SO_RCVBUFFORCE, &room, sizeof room);
  }

  void Send(const wire::TxFrame& frame) const {
    const Bytes bytes = BytesOf(frame);
    sockaddr_ll port{};
    port.sll_ifindex = ports_[frame.plane.index()];
    EXPECT_EQ(sendto(socket_.get(), bytes.data(), bytes.size(), 0,
                     reinterpret_cast<sockaddr*>(&port), sizeof port),
              std::ssize(bytes));
  }

  // Empty if nothing comes.
  Bytes Receive(int timeout_ms = 20'000) const {
    pollfd watched = {socket_.get(), POLLIN, 0};
    if (poll(&watched, 1, timeout_ms) != 1) return {};
    Bytes bytes(9000);
    bytes.resize(recv(socket_.get(), bytes.data(), bytes.size(), 0));
    return WithoutSourceMac(bytes);
  }

 private:
  Descriptor socket_;
  std::vector<int> ports_;
};

class Switches : public testing::Test {
 protected:
  void SetUp() override {
    MRC_UP_OR_SKIP(lab_, "--hosts 3");
    const LabStatus status = lab_.Status();
    for (int host = 0; host < kHosts; ++host) {
      hosts_.emplace_back(status.namespaces.at("host" + std::to_string(host)));
    }
  }
  void TearDown() override {
    for (const Host& host : hosts_) EXPECT_EQ(host.Receive(0), Bytes());
  }

  static Envelope Along(const Route& route,
                        Envelope envelope = EnvelopeOf(false, Tunnel::kSrv6)) {
    envelope.ev.plane = route.plane;
    envelope.ev.usids = kPlan.Usids(route);
    return envelope;
  }
  static Envelope InClass(uint8_t dscp) {
    Envelope envelope = Along(kRoute);
    envelope.traffic_class =
        wire::TrafficClass::Of(dscp, wire::Ecn::kNotCapable);
    return envelope;
  }
  // Returns the frame as the emulated fabric delivers it.
  wire::TxFrame Send(const Envelope& envelope, int from = 0) {
    wire::TxFrame frame = BuildFrame(envelope, WriteOf(payload_));
    hosts_[from].Send(frame);
    Forward(kPlan, fabric::EntropyMode::kSrv6, from, frame);
    return frame;
  }
  void ExpectArrival(const wire::TxFrame& frame, int at = kRoute.dest_host) {
    ASSERT_EQ(hosts_[at].Receive(), WithoutSourceMac(BytesOf(frame)));
  }
  void ExpectCount(const std::string& counter, uint64_t count) {
    Eventually([&] { return lab_.Status().frames.at(counter) >= count; });
    EXPECT_EQ(lab_.Status().frames.at(counter), count) << counter;
  }
  void OnlyFault(const std::string& fault) {
    lab_.Do("heal");
    lab_.Do("fault " + fault);
  }

  const Bytes payload_ = RandomBytes(4096, 1);
  Lab lab_;
  std::vector<Host> hosts_;
};

TEST_F(Switches, FollowTheUsidsOfEachOf256Paths) {
  for (int path = 0; path < 256; ++path) {
    const Route route = kPlan.RouteBetween(2, 0, PlaneId(path % 8), path / 8);
    ASSERT_NO_FATAL_FAILURE(ExpectArrival(Send(Along(route), 2), 0));
  }
  for (const auto& [name, link] : lab_.Status().links) {
    const uint64_t frames = name.find("host") == std::string::npos ? 1 : 32;
    const auto is_of = [&name = name](const std::string& host) {
      return name.ends_with("host" + host) ||
             name.find("t0." + host) != std::string::npos;
    };
    EXPECT_EQ(link.packets_up, is_of("2") ? frames : 0) << name;
    EXPECT_EQ(link.packets_down, is_of("0") ? frames : 0) << name;
  }

  ExpectArrival(Send(Along(kPlan.RouteBetween(0, 0, PlaneId(1), 0))), 0);
  Envelope continued = EnvelopeOf(true, Tunnel::kSrv6WithSrh);
  continued.ev.usids = IpAddress::Parse("fcbb:bb00:4000:8005::").value();
  continued.ev.more_usids = IpAddress::Parse("fcbb:bb00:4001:c000::").value();
  ExpectArrival(Send(continued));
}

TEST_F(Switches, DropWhatTheirTablesLack) {
  uint64_t sent = 0;
  for (const char* usids :
       {"fcbb:bb01:4000:8005:4001:c000::", "fcbb:bb00:4002:8005:4001:c000::",
        "fcbb:bb00:4000:8405:4001:c000::", "fcbb:bb00:4000:8020:4001:c000::",
        "fcbb:bb00:4000:8005:4003:c000::", "fcbb:bb00:4000:8005:4001:c001::",
        "fcbb:bb00:4000:8005:4001::", "fcbb:bb00::"}) {
    Envelope envelope = EnvelopeOf(false, Tunnel::kSrv6);
    envelope.ev.usids = IpAddress::Parse(usids).value();
    Send(envelope);
    ++sent;
  }
  for (const bool ipv4 : {false, true}) {
    Send(EnvelopeOf(ipv4, Tunnel::kNone));
    ++sent;
  }
  ExpectCount("unroutable", sent);
}

TEST_F(Switches, ApplyAFaultOnceToEachFrameThatCrossesItsTarget) {
  for (const std::string target :
       {"all", "plane3", "plane3/t0.1", "plane3/t1.7", "plane3/t0.1-t1.7",
        "plane3/host1"}) {
    SCOPED_TRACE(target);
    const std::string text = target + ":dup=100%";
    OnlyFault(text);
    const fabric::Fault fault = fabric::ParseFaults(text).value().front();
    for (int i = 0; i < kHosts * kHosts * 4; ++i) {
      const Route route = kPlan.RouteBetween(i / 4 / kHosts, i / 4 % kHosts,
                                             PlaneId(2 + i % 2), 6 + i / 2 % 2);
      if (route.source_host == route.dest_host) continue;
      const wire::TxFrame frame = Send(Along(route), route.source_host);
      for (int copies = fault.target.IsOn(route) ? 2 : 1; copies--;) {
        ASSERT_NO_FATAL_FAILURE(ExpectArrival(frame, route.dest_host));
      }
    }
  }
}

TEST_F(Switches, MarkAndTrimOnlyTheClassesThatAllowIt) {
  for (const auto& [target, dscp] :
       {std::pair("plane3/t1.7", kDscp.trimmed),
        std::pair("plane3/host1", kDscp.trimmed_last_hop)}) {
    OnlyFault(std::string("all:ecn=100%,") + target + ":trim=100%");
    for (const Envelope& envelope : EveryEnvelope()) {
      if (envelope.addresses.tunnel == Tunnel::kNone) continue;
      wire::TxFrame frame = Send(Along(kRoute, envelope));
      fabric::MarkCongested(frame);
      fabric::TrimFrame(frame, dscp);
      ExpectArrival(frame);
    }
    ExpectArrival(Send(InClass(kDscp.control)));
    ExpectArrival(Send(InClass(kDscp.no_trim)));
  }
  ExpectCount("marked", 8);
  ExpectCount("trimmed", 8);
}

TEST_F(Switches, DropAndDamageFrames) {
  const size_t size =
      BuildFrame(Along(kRoute), WriteOf(payload_)).size() - wire::kEthernetSize;
  OnlyFault("all:loss=0%,all:mtu=" + std::to_string(size));
  const Bytes intact = WithoutSourceMac(BytesOf(Send(Along(kRoute))));
  EXPECT_EQ(hosts_[1].Receive(), intact);

  uint64_t dropped = 0;
  for (const std::string& kind : std::vector<std::string>{
           "blackhole", "loss=100%", "mtu=" + std::to_string(size - 1)}) {
    OnlyFault("plane3/t1.7:" + kind);
    Send(Along(kRoute));
    ExpectCount("dropped", ++dropped);
  }

  OnlyFault("plane3/host1:corrupt=100%");
  Send(Along(kRoute));
  const Bytes damaged = hosts_[1].Receive();
  ASSERT_EQ(damaged.size(), intact.size());
  int flips = 0;
  for (size_t i = 0; i < intact.size(); ++i) {
    flips += std::popcount<unsigned>(intact[i] ^ damaged[i]);
  }
  EXPECT_EQ(flips, 1);

  // The bounds are nine standard deviations away.
  OnlyFault("all:loss=75%");
  for (int i = 0; i < 1000; ++i) Send(Along(kRoute));
  int arrived = 0;
  while (!hosts_[1].Receive(arrived < 125 ? 20'000 : 100).empty()) ++arrived;
  EXPECT_NEAR(arrived, 250, 125);
}

TEST_F(Switches, HoldFramesForADelayOrARate) {
  const SteadyClock clock;
  // Ten frames stay below the level at which a queue marks.
  for (const char* fault : {"plane3/t1.7:delay=50ms", "plane3:rate=6M"}) {
    OnlyFault(fault);
    const Instant start = clock.Now();
    wire::TxFrame frame;
    for (int i = 0; i < 10; ++i) frame = Send(Along(kRoute));
    for (int i = 0; i < 10; ++i) ASSERT_NO_FATAL_FAILURE(ExpectArrival(frame));
    EXPECT_GE(clock.Now() - start, 50ms) << fault;
  }
}

TEST_F(Switches, AQueueThatSendersShareMarksThenTrimsOrDrops) {
  // It takes half a minute to send one frame, and holds 62.
  OnlyFault("plane3/host1:rate=1K");
  for (int i = 0; i < 31; ++i) {
    Send(Along(kRoute));
    Send(Along(kPlan.RouteBetween(2, 1, kRoute.plane, 0)), 2);
  }
  ExpectCount("delayed", 62);
  EXPECT_THAT(lab_.Status().frames.at("marked"),
              testing::AllOf(testing::Ge(12U), testing::Le(49U)));

  wire::TxFrame trimmed = Send(Along(kRoute));
  fabric::TrimFrame(trimmed, kDscp.trimmed_last_hop);
  ExpectArrival(trimmed);
  ExpectArrival(Send(InClass(kDscp.control)));
  Send(InClass(kDscp.no_trim));
  ExpectCount("dropped", 1);

  Send(Along(kPlan.RouteBetween(1, 0, kRoute.plane, 0)), 1);
  ExpectCount("delayed", 63);
}

}  // namespace
}  // namespace mrc::test
