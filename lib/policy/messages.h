// What a controller asks of a process that has a device open, and the answers.

#ifndef MRC_POLICY_MESSAGES_H_
#define MRC_POLICY_MESSAGES_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "fabric/address_plan.h"
#include "path/path_report.h"
#include "transport/qp_config.h"
#include "wire/encapsulation.h"

namespace mrc::control {

struct Probe {
  enum class Kind : uint8_t {
    kEvProbe,
    kPortStatus,
    // Source-routed back to the sender, empty or as large as a packet can be.
    kSmallLoop,
    kFullLoop,
  };

  bool is_loop() const { return kind >= Kind::kSmallLoop; }

  Kind kind = Kind::kEvProbe;
  fabric::EntropyMode mode{};
  uint8_t dscp = 0;
  uint32_t port_mask = 0;
  IpAddress destination{};  // Not for a loop.
  wire::Ev ev{};
};

// Each round sends every probe. At most kMaxProbes in all.
struct ProbePlan {
  static constexpr size_t kMaxProbes = 1 << 20;
  static void Fields(auto& self, auto& visit) {
    visit(self.probes, self.rounds, self.period, self.timeout);
  }

  std::vector<Probe> probes{};
  uint32_t rounds = 1;
  Duration period{};   // From the start of one round to the next, at least.
  Duration timeout{};  // After the last probe.
};

struct ProbeResult {
  enum class Outcome : uint8_t {
    kNotSent,
    kNoCarrier,
    kLost,
    kCorrupt,
    kAnswered
  };

  Outcome outcome = Outcome::kNotSent;
  PlaneId arrival_port{};
  uint32_t arrival_order = 0;
  Duration rtt{};
};
// Round after round, each in the order of the plan.
using ProbeResults = std::vector<ProbeResult>;

struct Counter {
  static void Fields(auto& self, auto& visit) { visit(self.name, self.value); }

  std::string name;
  uint64_t value = 0;
};

struct QpStatus {
  static void Fields(auto& self, auto& visit) {
    visit(self.qpn, self.state, self.peer, self.error, self.counters);
  }

  Qpn qpn;
  QpState state{};
  std::optional<IpAddress> peer;
  std::string error;
  // Named as the first of ProcessStatus::counters.
  std::vector<uint64_t> counters;
};

// What the QPs of one engine, with the same profiles, share about a host.
struct PeerStatus {
  static void Fields(auto& self, auto& visit) {
    visit(self.address, self.ev_profile, self.window, self.report.planes,
          self.report.paths);
  }

  IpAddress address;
  std::optional<uint64_t> ev_profile;
  int64_t window = 0;
  PeerReport report;
};

struct ProcessStatus {
  // How much is asked for. Each has the ones before.
  enum class Detail : uint8_t { kDevice, kPaths, kQps };

  static void Fields(auto& self, auto& visit) {
    visit(self.pid, self.program, self.address, self.max_mtu, self.carrier,
          self.ev_profiles, self.cc_profiles, self.counters, self.planes,
          self.peers, self.qps);
  }

  int pid = 0;
  std::string program;
  IpAddress address;
  uint32_t max_mtu = 0;
  PlaneSet carrier;
  // Those that its QPs name.
  std::vector<uint64_t> ev_profiles;
  std::vector<uint64_t> cc_profiles;
  std::vector<Counter> counters;
  // From kPaths on. The planes have totals over all peers, past and present.
  std::vector<PathReport> planes;
  std::vector<PeerStatus> peers;
  std::vector<QpStatus> qps;
};

struct Request {
  // The answers are a bool, a ProcessStatus and ProbeResults.
  enum class Kind : uint8_t { kReloadPolicy, kStatus, kProbe };

  static void Fields(auto& self, auto& visit) {
    visit(self.kind, self.detail, self.plan);
  }

  Kind kind{};
  ProcessStatus::Detail detail{};
  ProbePlan plan{};
};

}  // namespace mrc::control

#endif  // MRC_POLICY_MESSAGES_H_
