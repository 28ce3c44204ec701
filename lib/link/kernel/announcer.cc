#include "link/kernel/announcer.h"

#include <arpa/inet.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <sys/socket.h>

#include <algorithm>
#include <cstring>

namespace mrc::kernel {

void Announcer::Announce(const Interface& owner, const Interface& through) {
  if (!through.mac || !through.carrier || through.loopback) return;
  if (!socket_.valid()) {
    socket_ = Descriptor(socket(AF_PACKET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  }
  sockaddr_ll all{};
  all.sll_family = AF_PACKET;
  all.sll_protocol = htons(ETH_P_ARP);
  all.sll_ifindex = through.index;
  all.sll_halen = ETH_ALEN;
  std::memset(all.sll_addr, 0xFF, ETH_ALEN);
  for (const InterfaceAddress& own : owner.addresses) {
    if (!own.address.is_v4() || !socket_.valid()) continue;
    // A request whose sender and target are both the address (RFC 5227).
    uint8_t request[28] = {0, 1, 8, 0, ETH_ALEN, 4, 0, 1};
    std::ranges::copy(*through.mac, request + 8);
    std::memcpy(request + 14, own.address.v4_bytes(), 4);
    std::memcpy(request + 24, own.address.v4_bytes(), 4);
    sendto(socket_.get(), request, sizeof request, MSG_DONTWAIT,
           reinterpret_cast<const sockaddr*>(&all), sizeof all);
  }
}

void Announcer::OnChange(std::span<const Interface> before,
                         std::span<const Interface> after) {
  if (std::ranges::equal(before, after, {}, &Interface::carrier,
                         &Interface::carrier)) {
    return;
  }
  for (const Interface& plane : after) {
    const auto is_twin = [&](const Interface& other) {
      return AreTwins(plane, other, 4);
    };
    const auto stand_in = std::ranges::find_if(after, [&](const auto& other) {
      return other.carrier && is_twin(other);
    });
    if (!plane.carrier) {
      if (stand_in != after.end()) Announce(plane, *stand_in);
    } else if (std::ranges::any_of(after, is_twin) ||
               std::ranges::any_of(before, is_twin)) {
      Announce(plane, plane);
    }
  }
}

}  // namespace mrc::kernel
