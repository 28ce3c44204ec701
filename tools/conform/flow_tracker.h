// Follows each QP through a capture, in bounded memory: judges the rules that
// span packets, and counts spraying, reordering and retransmission.
//
// A capture may start late or see one plane of several, so nothing is concluded
// from a packet's absence.

#ifndef MRC_TOOLS_CONFORM_FLOW_TRACKER_H_
#define MRC_TOOLS_CONFORM_FLOW_TRACKER_H_

#include <cstdint>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "decoder.h"
#include "rules.h"

namespace mrc::conform {

// The data sent to one QP, and the replies to it.
struct Flow {
  IpAddress source;
  IpAddress destination;
  Qpn qpn;  // The responder's.

  uint64_t packets = 0;
  uint64_t bytes = 0;  // Of payload.
  uint64_t evs = 0;
  uint64_t busiest_ev_packets = 0;
  // First transmissions that a later PSN overtook, and by how far at most.
  uint64_t reordered = 0;
  uint64_t deepest_reordering = 0;
  uint64_t retransmits = 0;
  uint64_t duplicates = 0;  // Further copies of a first transmission.
  uint64_t trimmed = 0;
  uint64_t congested = 0;
  uint64_t sacks = 0;
  uint64_t nacks = 0;
  uint64_t acks = 0;
  uint64_t naks = 0;

  std::optional<Psn> highest;
};

class FlowTracker {
 public:
  static constexpr size_t kMaxFlows = 1 << 16;
  static constexpr size_t kMaxEvs = 1 << 20;  // Over all flows.
  static constexpr size_t kHistory = 1 << 18;

  // Remembers at most `history` packets, which must be a power of two.
  explicit FlowTracker(size_t history = kHistory) : sightings_(history) {}

  // Takes the packets that CheckPacket trusts.
  void Add(const Decoded& packet, Findings& findings);

  const std::vector<Flow>& flows() const { return flows_; }
  // Packets whose flow or EV there was no room to count.
  uint64_t uncounted() const { return uncounted_; }

 private:
  using FlowId = uint32_t;
  // Source, destination, and a QP number or its low half.
  using Key = std::tuple<IpAddress, IpAddress, uint32_t>;
  static constexpr FlowId kNone = UINT32_MAX;

  // A recent first transmission. A newer one may take its place.
  struct Sighting {
    FlowId flow = kNone;
    Psn psn;
    uint64_t ev = 0;
    uint64_t address = 0;
    uint32_t rkey = 0;
    uint32_t payload_size = 0;
    uint16_t udp_length = 0;
    bool has_headers = false;
    bool ends_message = false;
  };

  FlowId FlowOfData(const Decoded& packet);
  void OnData(const Decoded& packet, Findings& findings);
  void OnFirstTransmission(FlowId id, const Decoded& packet,
                           Findings& findings);
  void OnReliabilityReply(const Decoded& packet, Findings& findings);
  void CountEv(FlowId id, uint64_t ev);
  Sighting& SlotOf(FlowId id, Psn psn);
  const Sighting* Find(FlowId id, Psn psn);

  std::vector<Flow> flows_;
  absl::flat_hash_map<Key, FlowId> by_qpn_;
  // A SACK or NACK names the responder by the low half of its number. kNone
  // stands for several flows.
  absl::flat_hash_map<Key, FlowId> by_low_half_;
  // An ACK names only the requester, whose number SACKs reveal.
  absl::flat_hash_map<Key, FlowId> by_requester_;
  absl::flat_hash_map<std::pair<FlowId, uint64_t>, uint64_t> ev_packets_;
  std::vector<Sighting> sightings_;
  uint64_t uncounted_ = 0;
};

}  // namespace mrc::conform

#endif  // MRC_TOOLS_CONFORM_FLOW_TRACKER_H_
