// What a QP counts.

#ifndef MRC_TRANSPORT_QP_COUNTERS_H_
#define MRC_TRANSPORT_QP_COUNTERS_H_

#include <cstdint>
#include <iterator>
#include <vector>

#include "base/counters.h"

namespace mrc {

enum class QpCounter : uint8_t {
  kPacketsSent,  // Data packets, with retransmissions.
  kBytesSent,
  kRetransmits,
  kLossesDetected,  // On the evidence of SACKs.
  kTimeouts,
  kProbesSent,
  kSacksReceived,
  kNacksReceived,
  kAcksReceived,
  kRepliesIgnored,  // About PSNs that were never sent, or with unknown codes.
  kZeroMprSacks,
  kPacketsReceived,  // New data packets.
  kBytesReceived,
  kOutOfOrder,
  kDuplicates,
  kOutsideWindow,
  kTrimmed,
  kCongestionMarks,
  kSacksSent,
  kNacksSent,
  kAcksSent,
  kDatagramsDropped,
  kCount,
};

using QpCounters = Counters<QpCounter>;

inline void AppendNamed(const QpCounters& counters,
                        std::vector<NamedCounter>& out) {
  static constexpr const char* kNames[] = {
      "packets_sent",     "bytes_sent",     "retransmits",
      "losses_detected",  "timeouts",       "probes_sent",
      "sacks_received",   "nacks_received", "acks_received",
      "replies_ignored",  "zero_mpr_sacks", "packets_received",
      "bytes_received",   "out_of_order",   "duplicates",
      "outside_window",   "trimmed",        "congestion_marks",
      "sacks_sent",       "nacks_sent",     "acks_sent",
      "datagrams_dropped"};
  static_assert(std::size(kNames) == QpCounters::kSize);
  for (size_t i = 0; i < QpCounters::kSize; ++i) {
    out.push_back({kNames[i], counters[static_cast<QpCounter>(i)]});
  }
}

}  // namespace mrc

#endif  // MRC_TRANSPORT_QP_COUNTERS_H_
