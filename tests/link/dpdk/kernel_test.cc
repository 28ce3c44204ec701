// Ports beside the kernel, in a network namespace of the test's own.

#include <arpa/inet.h>
#include <gmock/gmock.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <rte_dev.h>

#include <optional>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "link/dpdk/driver_double.h"
#include "link/dpdk/memif_fixture.h"
#include "link/network_namespace.h"
#include "os/descriptor.h"

namespace mrc::test {
namespace {

using testing::HasSubstr;

constexpr char kShared[] =
    "net_af_packet0,iface=near,framesz=5120,blocksz=20480";
constexpr MacAddress kEveryone = {0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF};

// The interface "near" is a port's, and "far" is its neighbour's.
class DpdkKernel : public MemifFixture {
 protected:
  void SetUp() override {
    MRC_SKIP_WITHOUT_NAMESPACES();
    visit_.emplace(place_.emplace());
    Ip("link add near mtu 9000 type veth peer name far mtu 9000");
    Ip("link set near up");
    Ip("link set far up");
  }

  std::string Ip(const std::string& arguments) const {
    return place_->Run("ip " + arguments);
  }

  absl::StatusOr<Host> TryOpenAt(
      const char* port, const char* address,
      fabric::EntropyMode entropy = fabric::EntropyMode::kSrv6) {
    DeviceConfig config = ConfigOn({port});
    config.address = *IpAddress::Parse(address);
    config.transport.entropy = entropy;
    return TryOpen(config);
  }

  // The kernel asks on `interface`. Returns whether it learns the port's MAC.
  bool IsResolved(const Host& host, const std::string& interface) {
    const bool ipv4 = host->info().address.is_v4();
    Ip("address add " + std::string(ipv4 ? "10.0.0.9/24" : "fd00::9/64 nodad") +
       " dev " + interface);
    const std::string entry =
        host->info().address.ToString() + " dev " + interface;
    Ip("neighbour replace " + entry + " use");
    const std::string mac = absl::StrJoin(
        host->info().ports[0].own, ":", [](std::string* out, uint8_t byte) {
          absl::StrAppendFormat(out, "%02x", byte);
        });
    return Eventually([&] {
      Drain(host);
      return absl::StrContains(Ip("neighbour show " + entry),
                               mac + " REACHABLE");
    });
  }

  // As far as a flow rule looks.
  static Bytes Packet(const MacAddress& mac, const char* to, uint8_t protocol,
                      uint16_t port) {
    const IpAddress address = *IpAddress::Parse(to);
    Bytes frame(128);
    std::ranges::copy(mac, frame.begin());
    uint8_t* ip = &frame[wire::kEthernetSize];
    if (address.is_v4()) {
      wire::Store16(ip - 2, wire::kEtherTypeIpv4);
      ip[9] = protocol;
      std::copy_n(address.v4_bytes(), 4, ip + 16);
    } else {
      wire::Store16(ip - 2, wire::kEtherTypeIpv6);
      ip[6] = protocol;
      std::ranges::copy(address.bytes, ip + 24);
    }
    wire::Store16(
        ip + (address.is_v4() ? wire::kIpv4Size : wire::kIpv6Size) + 2, port);
    return frame;
  }

  DriverDouble driver_;
  std::optional<NetworkNamespace> place_;
  std::optional<NetworkNamespace::Visit> visit_;
};

TEST_F(DpdkKernel, ABifurcatedPortTakesOnlyTheDevicesFrames) {
  driver_.bifurcated = true;
  for (const auto& [own, other] :
       {std::pair("fd00::1", "fd00::7"), {"10.0.0.1", "10.0.0.7"}}) {
    const Host host = TryOpenAt(kShared, own).value();
    EXPECT_EQ(host->info().max_mtu, 4096);
    for (const MacAddress& mac : {host->info().ports[0].own, kEveryone}) {
      const auto takes = [&](const char* to, uint8_t protocol,
                             uint16_t port = 0) {
        return driver_.Takes(Packet(mac, to, protocol, port));
      };
      EXPECT_TRUE(takes(own, IPPROTO_UDP, 4971));
      EXPECT_TRUE(takes(own, IPPROTO_UDP, 4791));
      EXPECT_TRUE(takes("fcbb:bb00::", IPPROTO_IPV6));
      EXPECT_TRUE(takes("fcbb:bb00:c001::", IPPROTO_IPIP));
      EXPECT_TRUE(takes("fcbb:bb00::", IPPROTO_ROUTING));
      EXPECT_FALSE(takes(own, IPPROTO_TCP, 22));
      EXPECT_FALSE(takes(own, IPPROTO_TCP, 4971));
      EXPECT_FALSE(takes(own, IPPROTO_UDP, 53));
      EXPECT_FALSE(takes(own, IPPROTO_ICMPV6));
      EXPECT_FALSE(takes(other, IPPROTO_UDP, 4971));
      EXPECT_FALSE(takes("fcbb:bb01::", IPPROTO_IPV6));
      Bytes arp = Packet(mac, own, IPPROTO_UDP, 4971);
      wire::Store16(&arp[12], 0x0806);
      EXPECT_FALSE(driver_.Takes(arp));
    }
  }
  EXPECT_THAT(driver_.rules, testing::IsEmpty());
}

TEST_F(DpdkKernel, ABifurcatedPortLeavesTheKernelItsRoceAndItsSrv6) {
  driver_.bifurcated = true;
  Ip("address add 10.0.0.1/24 dev near label near:1");
  const Host host =
      TryOpenAt(kShared, "10.0.0.1", fabric::EntropyMode::kUdp).value();
  EXPECT_TRUE(driver_.Takes(Packet(kEveryone, "10.0.0.1", IPPROTO_UDP, 4971)));
  EXPECT_FALSE(driver_.Takes(Packet(kEveryone, "10.0.0.1", IPPROTO_UDP, 4791)));
  EXPECT_FALSE(
      driver_.Takes(Packet(kEveryone, "fcbb:bb00::", IPPROTO_IPIP, 0)));
}

TEST_F(DpdkKernel, ABifurcatedPortFollowsTheConfiguredPortAndLocator) {
  driver_.bifurcated = true;
  DeviceConfig config = ConfigOn({kShared});
  config.transport.udp_port = 5000;
  config.transport.plan.locator = 0x5F000001;
  const Host host = TryOpen(config).value();
  EXPECT_TRUE(driver_.Takes(Packet(kEveryone, "fd00::2", IPPROTO_UDP, 5000)));
  EXPECT_FALSE(driver_.Takes(Packet(kEveryone, "fd00::2", IPPROTO_UDP, 4971)));
  EXPECT_TRUE(driver_.Takes(Packet(kEveryone, "5f00:1::", IPPROTO_IPV6, 0)));
}

TEST_F(DpdkKernel, APortThatCannotShareIsRefusedAndLeftStopped) {
  driver_.bifurcated = driver_.refuses_isolation = true;
  const auto refusal = [&] {
    return std::string(TryOpenAt(kShared, "fd00::1").status().message());
  };
  EXPECT_THAT(refusal(), HasSubstr("would cut the kernel off near"));
  driver_.refuses_isolation = false;
  driver_.refuses_rules = true;
  EXPECT_THAT(refusal(), HasSubstr("refuses a flow rule (no such rule)"));
  EXPECT_FALSE(driver_.started);
}

TEST_F(DpdkKernel, TheProgramsOwnPortIsGivenBackWithoutIsolation) {
  Open("server");  // To start DPDK.
  ASSERT_EQ(rte_dev_probe(kShared), 0);
  driver_.bifurcated = true;
  Host host = TryOpenAt(kShared, "fd00::1").value();
  EXPECT_TRUE(driver_.isolated);
  host.reset();
  EXPECT_FALSE(driver_.isolated);
  EXPECT_EQ(rte_eal_hotplug_remove("vdev", "net_af_packet0"), 0);
}

TEST_F(DpdkKernel, ASharedPortKeepsToItsInterfacesMtu) {
  driver_.bifurcated = true;
  Ip("link set near mtu 2500");
  DeviceConfig config = ConfigOn({kShared});
  config.dpdk.mtu = 9000;
  EXPECT_EQ(TryOpen(config).value()->info().max_mtu, 2048);
  config.dpdk.mtu = 1500;
  EXPECT_EQ(TryOpen(config).value()->info().max_mtu, 1024);
  EXPECT_THAT(Ip("link show near"), HasSubstr("mtu 2500"));
}

TEST_F(DpdkKernel, APortOfOurOwnAnswersItsNeighbour) {
  if (access("/dev/net/tun", W_OK) != 0)
    GTEST_SKIP() << "it needs /dev/net/tun";
  for (const char* address : {"10.0.0.1", "fd00::1"}) {
    const Host host = TryOpenAt("net_tap0,iface=tap", address).value();
    EXPECT_TRUE(IsResolved(host, "tap")) << address;
    EXPECT_GT(Counter(host, "link_neighbour_answers"), 0);
    EXPECT_EQ(driver_.all_multicast, !host->info().address.is_v4());
  }
}

TEST_F(DpdkKernel, ASharedPortAnswersForAnAddressThatTheKernelLacks) {
  for (const char* address : {"10.0.0.1", "fd00::1"}) {
    const Host host = TryOpenAt(kShared, address).value();
    EXPECT_TRUE(IsResolved(host, "far")) << address;
  }
}

TEST_F(DpdkKernel, ItDefendsItsAddressAgainstADuplicate) {
  const Host host = TryOpenAt(kShared, "fd00::1").value();
  place_->Run("echo 1 >/proc/sys/net/ipv6/conf/far/accept_dad");
  Ip("address add fd00::1/64 dev far");
  EXPECT_TRUE(Eventually(
      [&] { return absl::StrContains(Ip("address show far"), "dadfailed"); }));
}

TEST_F(DpdkKernel, ASharedPortLeavesTheAnswerToAKernelThatHasTheAddress) {
  Ip("address add 10.0.0.1/24 dev near");
  // The second port is served after the first, so its answer marks the end.
  DeviceConfig config = ConfigOn({kShared, "net_af_packet1,iface=far"});
  config.address = *IpAddress::Parse("10.0.0.1");
  const Host host = TryOpen(config).value();
  Bytes request(6, 0xFF);
  request.insert(request.end(),
                 {2, 0, 0, 0, 0,  9, 8, 6, 0, 1, 8, 0, 6, 4, 0,  1, 2, 0,
                  0, 0, 0, 9, 10, 0, 0, 9, 0, 0, 0, 0, 0, 0, 10, 0, 0, 1});
  const Descriptor asker(socket(AF_PACKET, SOCK_RAW, 0));
  const auto ask_from = [&](const char* interface) {
    sockaddr_ll place{};
    place.sll_ifindex = static_cast<int>(if_nametoindex(interface));
    ASSERT_GT(sendto(asker.get(), request.data(), request.size(), 0,
                     reinterpret_cast<sockaddr*>(&place), sizeof place),
              0);
  };
  for (int i = 0; i < 5; ++i) ask_from("far");
  ask_from("near");
  EXPECT_TRUE(Eventually([&] {
    Drain(host);
    return Counter(host, "link_neighbour_answers") != 0;
  }));
  EXPECT_EQ(Counter(host, "link_neighbour_answers"), 1);
}

}  // namespace
}  // namespace mrc::test
