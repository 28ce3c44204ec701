// The addresses between which each plane's datagrams go, toward one contact.
//
// Linux answers ARP for any of its addresses on every interface, so on one
// Ethernet two planes may reach the same NIC. Answers to hellos show where each
// lands. Such planes change to IPv6 link-local addresses, whose neighbours
// belong to one interface, once a hello has passed that way. Failing that, only
// one of them is used.

#ifndef MRC_LINK_UDP_LANES_H_
#define MRC_LINK_UDP_LANES_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "link/kernel/network.h"
#include "link/udp/hello.h"

namespace mrc::udp {

struct Course {
  friend bool operator==(const Course&, const Course&) = default;

  IpAddress from{};
  IpAddress to{};
  int interface = 0;  // 0 leaves it to the kernel.
};

// Where a device takes datagrams.
struct Reception {
  bool only_at_gid = false;
  // The least MTU with which an interface carries its packets in IPv6.
  uint32_t ipv6_mtu = 0;
};

// Our ends of the planes, for QPs from `gid`.
std::vector<PlaneEnd> OwnEnds(const kernel::Network& network,
                              const IpAddress& gid, const Reception& reception);

class Lanes {
 public:
  // `theirs` is empty until the peer has told them.
  void Plan(const kernel::Network& network, const IpAddress& source,
            const IpAddress& peer, const std::vector<PlaneEnd>& own,
            const std::vector<PlaneEnd>& theirs);
  // A hello that went this way has been answered.
  void OnLanded(Way way, uint32_t nic);

  // That of an unusable plane is another's.
  const Course& ForData(PlaneId plane) const {
    return for_data_[plane.index()];
  }
  // Nothing, if there is no such way.
  std::optional<Course> Find(Way way) const;
  // Each way that leads to the peer, or may.
  std::vector<Way> Ways() const;
  // How to answer a believed hello that came this way.
  Way Back(Way way) const;

  PlaneSet unusable() const { return unusable_; }
  // Those of them that only repeat another.
  PlaneSet merged() const { return merged_; }
  // Whether more hellos could bring more planes into use.
  bool on_trial() const { return on_trial_; }

 private:
  struct Lane {
    // The NIC that its data reaches, or 0.
    uint32_t Reaches() const { return link_local_works ? nic : landed; }

    std::optional<Course> to_gid;
    std::optional<Course> direct;
    std::optional<Course> link_local;
    uint32_t nic = 0;  // That it should reach.
    uint32_t landed = 0;
    bool answered = false;
    bool link_local_works = false;
  };

  // Whether the two are meant to reach different NICs, which ARP tells apart.
  bool AreRivals(const Lane& a, const Lane& b) const;
  bool Repeats(const Lane& lane) const;
  void Choose();

  Course kernel_;
  bool on_this_host_ = false;
  std::vector<Lane> lanes_;
  // ARP has led a plane astray, or is apt to.
  bool astray_ = false;
  bool on_trial_ = false;
  PlaneSet unusable_;
  PlaneSet merged_;
  std::vector<Course> for_data_;
};

}  // namespace mrc::udp

#endif  // MRC_LINK_UDP_LANES_H_
