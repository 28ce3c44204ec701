// The EVs of a peer, and the order in which packets take them.

#include <gtest/gtest.h>

#include <set>
#include <vector>

#include "path/ev_set.h"
#include "path/sprayer.h"

namespace mrc::test {
namespace {

IpAddress AddressOfHost(int host) {
  IpAddress address;
  address.bytes[0] = 0xFD;
  wire::Store32(&address.bytes[12], host);
  return address;
}

TEST(Spraying, EveryEvHasTheUsidsThatThePlanGivesItsRoute) {
  const fabric::AddressPlan plan{.planes = kMaxPlanes,
                                 .t1_per_plane = 1024,
                                 .hosts_per_t0 = 4,
                                 .host_bits = 12,
                                 .locator = 0xFFFFFFFF};
  constexpr int kSelf = 4093;
  for (const int peer : {0, 7, 4091, 4095}) {
    const EvSet evs(plan, fabric::EntropyMode::kSrv6, AddressOfHost(kSelf),
                    AddressOfHost(peer));
    ASSERT_EQ(evs.slots(), peer == 4095 ? 1 : 1024);
    for (const PlaneId plane : PlaneSet::FirstN(plan.planes)) {
      for (int slot = 0; slot < evs.slots(); ++slot) {
        const PathId path{plane, static_cast<uint16_t>(slot)};
        const wire::Ev ev = evs.At(path);
        ASSERT_TRUE(ev.usids ==
                    plan.Usids(plan.RouteBetween(kSelf, peer, plane, slot)))
            << "to host " << peer << " by T1 " << slot;
        ASSERT_TRUE(evs.Find(ev.udp_port) == path);
        ASSERT_TRUE(evs.Reverse(plane, ev.udp_port) == path);
      }
    }
  }
}

TEST(Spraying, EachRoundVisitsEveryPlaneOnceInAnOrderOfItsOwn) {
  constexpr int kPlanes = 8;
  constexpr int kRounds = 100;
  const Logger logger;
  PathHealth health(kPlanes, 32, 1, logger, "");
  Sprayer sprayer(kPlanes, 32, 1);
  std::set<std::vector<size_t>> orders;
  for (int round = 0; round < kRounds; ++round) {
    std::vector<size_t> order(kPlanes);
    for (size_t& plane : order) {
      plane =
          sprayer.NextAmong(health, PlaneSet::FirstN(kPlanes)).plane.index();
    }
    EXPECT_EQ(std::ssize(std::set(order.begin(), order.end())), kPlanes);
    orders.insert(order);
  }
  EXPECT_GT(std::ssize(orders), kRounds - 5);
}

}  // namespace
}  // namespace mrc::test
