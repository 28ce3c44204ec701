#include "fabric/forwarding.h"

#include <gtest/gtest.h>

#include <set>

#include "wire/packet_builder.h"

namespace mrc::test {
namespace {

using fabric::EntropyMode;
using fabric::Route;
using wire::Tunnel;

class Forwarding : public testing::Test {
 protected:
  std::optional<Route> Send(const Envelope& envelope,
                            EntropyMode mode = EntropyMode::kSrv6,
                            int from = 1) {
    frame_ = BuildFrame(envelope, WriteOf(payload_));
    return Forward(plan_, mode, from, frame_);
  }
  Envelope Along(const Route& route, Tunnel tunnel = Tunnel::kSrv6) const {
    Envelope envelope = EnvelopeOf(false, tunnel);
    envelope.ev.plane = route.plane;
    envelope.ev.usids = plan_.Usids(route);
    return envelope;
  }
  wire::Packet Received() const {
    wire::Packet packet;
    EXPECT_EQ(ParseBytes(BytesOf(frame_), packet), wire::ParseResult::kOk);
    return packet;
  }

  const Bytes payload_ = RandomBytes(1000, 1);
  fabric::AddressPlan plan_;
  wire::TxFrame frame_;
};

TEST_F(Forwarding, UsidsHoldRolePlaneAndIndexAfterTheLocator) {
  EXPECT_EQ(plan_.Usids(plan_.RouteBetween(1, 2, PlaneId(3), 7)),
            IpAddress::Parse("fcbb:bb00:4c01:8c07:4c02:cc00::"));
}

TEST_F(Forwarding, Srv6FollowsEachOf256PathsAndConsumesItsUsids) {
  for (int path = 0; path < 256; ++path) {
    const PlaneId plane(path % 8);
    const auto route =
        Send(Along(plan_.RouteBetween(1, 1000, plane, path / 8)));
    ASSERT_TRUE(route);
    EXPECT_EQ(route->plane, plane);
    EXPECT_EQ(route->t1, path / 8);
    EXPECT_EQ(route->dest_host, 1000);
    EXPECT_EQ(fabric::HostOfMac(frame_.header), 1000);
    EXPECT_EQ(IpAddress::FromV6(frame_.header + 14 + 24),
              IpAddress::Parse("fcbb:bb00::"));
  }
}

TEST_F(Forwarding, HostsOfOneT0NeedNoT1) {
  plan_.hosts_per_t0 = 4;
  const auto route = Send(Along(plan_.RouteBetween(5, 7, PlaneId(0), 9)),
                          EntropyMode::kSrv6, 5);
  ASSERT_TRUE(route);
  EXPECT_EQ(route->t1, Route::kNoT1);
  EXPECT_EQ(route->dest_host, 7);
  EXPECT_EQ(frame_.header[14 + 7], 63) << "hop limit";
}

TEST_F(Forwarding, ContinuesWithTheSrhWhenTheContainerRunsOut) {
  Envelope envelope = EnvelopeOf(false, Tunnel::kSrv6WithSrh);
  envelope.ev.usids = IpAddress::Parse("fcbb:bb00:4001:8005::").value();
  envelope.ev.more_usids = IpAddress::Parse("fcbb:bb00:4002:c000::").value();
  const auto route = Send(envelope);
  ASSERT_TRUE(route);
  EXPECT_EQ(route->t1, 5);
  EXPECT_EQ(route->dest_host, 2);
  EXPECT_EQ(Received().payload_size, 1000U);
}

TEST_F(Forwarding, DropsUsidsThatNoSwitchOwns) {
  for (const char* usids :
       {"fcbb:bb01:4001:8005:4002:c000::", "fcbb:bb00:4003:8005:4002:c000::",
        "fcbb:bb00:4001:8405:4002:c000::", "fcbb:bb00:4001:8020:4002:c000::",
        "fcbb:bb00:4001:8005:c000::", "fcbb:bb00:4001:8005:4002:c001::",
        "fcbb:bb00:4001:8005:4002::", "fcbb:bb00::"}) {
    Envelope envelope = EnvelopeOf(false, Tunnel::kSrv6);
    envelope.ev.usids = IpAddress::Parse(usids).value();
    EXPECT_FALSE(Send(envelope)) << usids;
  }
}

TEST_F(Forwarding, StructuredEntropyNamesTheUplinkInItsTopBits) {
  for (const bool ipv4 : {false, true}) {
    for (int t1 = 0; t1 < 32; ++t1) {
      Envelope envelope = EnvelopeOf(ipv4, Tunnel::kNone);
      (ipv4 ? envelope.ev.udp_port : envelope.ev.flow_label) = t1 << 6 | 0x2A;
      EXPECT_EQ(Send(envelope, EntropyMode::kStructured).value().t1, t1);
    }
  }
}

TEST_F(Forwarding, HashedEntropyIsStableAndReachesEveryT1) {
  for (const bool ipv4 : {false, true}) {
    Envelope envelope = EnvelopeOf(ipv4, Tunnel::kNone);
    std::set<int> used;
    for (envelope.ev.udp_port = 0; envelope.ev.udp_port < 512;
         ++envelope.ev.udp_port) {
      const Route route = Send(envelope, EntropyMode::kUdp).value();
      EXPECT_EQ(route.dest_host, 2);
      EXPECT_EQ(Send(envelope, EntropyMode::kUdp).value().t1, route.t1);
      used.insert(route.t1);
    }
    EXPECT_EQ(used.size(), 32U);
  }
}

TEST_F(Forwarding, HopsAndMarksKeepTheIcrcThatTheSenderComputed) {
  for (const Envelope& envelope : EveryEnvelope()) {
    const Bytes sent = BytesOf(BuildFrame(envelope, WriteOf(payload_)));
    ASSERT_TRUE(Send(envelope));
    EXPECT_FALSE(Received().congested);
    fabric::MarkCongested(frame_);
    EXPECT_TRUE(Received().congested);
    const Bytes arrived = BytesOf(frame_);
    EXPECT_EQ(Bytes(arrived.end() - 4, arrived.end()),
              Bytes(sent.end() - 4, sent.end()));
  }
}

TEST_F(Forwarding, ControlPacketsAreNeitherMarkedNorTrimmable) {
  Envelope envelope = EnvelopeOf(false, Tunnel::kSrv6);
  envelope.traffic_class =
      wire::TrafficClass::Of(wire::DscpMap{}.control, wire::Ecn::kNotCapable);
  ASSERT_TRUE(Send(envelope));
  fabric::MarkCongested(frame_);
  EXPECT_FALSE(Received().congested);
  EXPECT_FALSE(fabric::IsTrimmable(frame_, {}));
}

TEST_F(Forwarding, ATrimmedPacketKeepsTheTimestampTheMarkAndTheOriginalLength) {
  wire::Packet packet = WriteOf(payload_);
  packet.bth.has_timestamp = true;
  packet.write.timestamp = wire::Timestamp{0x1234};
  std::vector<size_t> sizes;
  for (const Envelope& envelope : EveryEnvelope()) {
    frame_ = BuildFrame(envelope, packet);
    ASSERT_TRUE(fabric::IsTrimmable(frame_, {}));
    fabric::MarkCongested(frame_);
    fabric::TrimFrame(frame_, wire::DscpMap{}.trimmed);
    sizes.push_back(frame_.size());
    const wire::Packet trimmed = Received();
    EXPECT_EQ(trimmed.trim, wire::Trim::kInFabric);
    EXPECT_TRUE(trimmed.congested);
    EXPECT_EQ(trimmed.udp_length, 1048);
    EXPECT_EQ(trimmed.write.timestamp.value().value, 0x1234);
  }
  EXPECT_EQ(sizes, (std::vector<size_t>{82, 122, 146, 62, 102, 126}));
}

}  // namespace
}  // namespace mrc::test
