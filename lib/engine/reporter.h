// Answers questions about an engine's QPs, peers and traffic.

#ifndef MRC_ENGINE_REPORTER_H_
#define MRC_ENGINE_REPORTER_H_

#include <optional>
#include <vector>

#include "engine/dispatcher.h"
#include "policy/messages.h"

namespace mrc {

struct Reporter {
  // The totals of all QPs, the engine's counters and the link's.
  void AppendCounters(std::vector<NamedCounter>& out) const;
  // Adds the traffic of each plane, to all peers past and present.
  void AddPlaneTraffic(std::vector<PathReport>& total) const;
  // Empty unless a QP is connected to `peer`.
  PeerReport Paths(const IpAddress& peer) const;

  // A description takes little time, so that the engine's lock can be given up
  // between two. It is empty if its subject has gone.
  std::vector<Qpn> ListQps() const;
  std::vector<PeerKey> ListPeers() const;
  std::optional<control::QpStatus> Describe(Qpn qpn) const;
  std::optional<control::PeerStatus> Describe(const PeerKey& key) const;

  const EngineOptions& options;
  const QpTable& qps;
  const PeerTable& peers;
  const Counters<EngineCounter>& counters;
};

}  // namespace mrc

#endif  // MRC_ENGINE_REPORTER_H_
