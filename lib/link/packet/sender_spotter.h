// Samples arriving frames for the MAC addresses that peers send from.

#ifndef MRC_LINK_PACKET_SENDER_SPOTTER_H_
#define MRC_LINK_PACKET_SENDER_SPOTTER_H_

#include <span>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/functional/function_ref.h"
#include "base/time.h"
#include "transport/settings.h"
#include "wire/parser.h"

namespace mrc::packet {

// Of an intact frame that no router has forwarded.
struct Sighting {
  IpAddress peer;
  MacAddress mac;
  PlaneId sent_on;  // As its EV says.
  PlaneId came_on;
};

class SenderSpotter {
 public:
  explicit SenderSpotter(const TransportSettings& settings);

  Instant next_look() const { return next_look_; }
  // Passes over the MAC addresses that it has seen lately.
  void Look(std::span<const wire::RxFrame> frames, Instant now,
            absl::FunctionRef<void(const Sighting&)> report);
  void Forget() { forget_at_ = kLongAgo; }

 private:
  wire::ParseOptions options_;
  absl::flat_hash_set<std::pair<MacAddress, int>> seen_;  // And on which plane.
  Instant next_look_ = kLongAgo;
  Instant forget_at_ = kLongAgo;
};

}  // namespace mrc::packet

#endif  // MRC_LINK_PACKET_SENDER_SPOTTER_H_
