// mrc_ctl metrics

#include <algorithm>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "console/output.h"
#include "ctl/commands.h"
#include "ctl/map/history.h"
#include "ctl/policies.h"
#include "ctl/report.h"
#include "ctl/selection.h"

namespace mrc::ctl {
namespace {

// One label, after a comma. The format takes only UTF-8, and a program's name
// can be any bytes.
std::string Label(const char* name, const absl::AlphaNum& value) {
  std::string text = absl::StrCat(",", name, "=\"");
  for (const char letter : value.Piece()) {
    if (letter == '"' || letter == '\\') text += '\\';
    text += absl::ascii_isprint(letter) ? letter : '?';
  }
  return text + "\"";
}

// Samples of one name and the same labels are added up.
class Exposition {
 public:
  void Add(const std::string& name, const std::string& help,
           const std::string& labels, uint64_t value) {
    Family& family = families_["mrc_" + name];
    family.help = help;
    family.samples[labels.substr(1)] += value;
  }

  std::string Text() const {
    std::string text;
    for (const auto& [name, family] : families_) {
      absl::StrAppend(
          &text, "# HELP ", name, " ", family.help, "\n# TYPE ", name,
          absl::EndsWith(name, "_total") ? " counter\n" : " gauge\n");
      for (const auto& [labels, value] : family.samples)
        absl::StrAppend(&text, name, "{", labels, "} ", value, "\n");
    }
    return text;
  }

 private:
  struct Family {
    std::string help;
    std::map<std::string, uint64_t> samples;
  };
  std::map<std::string, Family> families_;
};

// Planes are summed over peers, since a series for each would swamp a server.
void ExposeProcess(const control::ProcessStatus& process, int planes,
                   std::string labels, Exposition& out) {
  labels += Label("pid", process.pid) + Label("program", process.program);
  for (const control::Counter& counter : process.counters) {
    out.Add(counter.name + "_total",
            "The counter " + counter.name + " of a process.", labels,
            counter.value);
  }
  for (const PlaneId plane : PlaneSet::FirstN(planes)) {
    out.Add("port_up", "Whether the port has carrier and is enabled.",
            labels + Label("plane", plane.index()),
            process.carrier.contains(plane) ? 1 : 0);
  }
  for (const PathReport& plane : process.planes) {
    const std::string own = labels + Label("plane", plane.plane.index());
    out.Add("plane_tx_bytes_total", "Payload sent on the plane.", own,
            plane.bytes);
    out.Add("plane_tx_packets_total", "Data packets sent on the plane.", own,
            plane.packets);
    out.Add("plane_lost_packets_total", "Data packets lost on the plane.", own,
            plane.lost);
  }
  std::map<std::pair<int, PathState>, uint64_t> paths;
  for (const control::PeerStatus& peer : process.peers) {
    for (const PathReport& path : peer.report.paths)
      ++paths[{path.plane.index(), path.state}];
  }
  for (const auto& [key, count] : paths) {
    out.Add(
        "paths", "Paths to all peers, by state.",
        labels + Label("plane", key.first) + Label("state", NameOf(key.second)),
        count);
  }
}

absl::Status ExposeDevice(const Selection& selection, Exposition& out) {
  const std::string device = Label("device", selection.device().name);
  const absl::StatusOr<Policies> policies = ReadPolicies(selection);
  if (!policies.ok()) return policies.status();
  const auto roots = selection.RootsPolicy();
  if (!roots.ok()) return roots.status();
  const auto history = History::Load(selection.controller.folder());
  if (!history.ok()) return history.status();

  const auto members =
      selection.controller.AllMembers(control::ProcessStatus::Detail::kPaths);
  out.Add("processes", "Processes that have the device open.", device,
          members.size());
  out.Add("silent_processes", "Those of them that did not answer.", device,
          std::ranges::count_if(
              members, [](const auto& one) { return !one.status.ok(); }));
  for (const auto& [slot, member] : members) {
    if (member.ok())
      ExposeProcess(*member, selection.plan().planes, device, out);
  }
  const auto add_denials = [&](const control::Policy& policy,
                               const std::string& only) {
    for (const control::Denial& denial : policy.denials) {
      out.Add("denials", "Denials of a part of the fabric.",
              absl::StrCat(device, only, Label("target", denial.target.Name())),
              1);
    }
  };
  add_denials(*roots, "");
  for (const auto& [host, policy] : *policies) {
    add_denials(policy, host && !selection.controller.host()
                            ? Label("host", *host)
                            : "");
  }
  for (const auto& [loop, counts] : history->totals) {
    const std::string link =
        device + Label("host", loop.host) + Label("link", loop.LinkName());
    out.Add("map_probes_total", "Probes that map sent over the link.", link,
            counts.sent);
    out.Add("map_probes_lost_total", "Those that did not return.", link,
            counts.lost);
    out.Add("map_probes_corrupt_total", "Those that returned corrupt.", link,
            counts.corrupt);
  }
  for (const auto& [target, fault] : history->faults) {
    out.Add(
        "map_fault_last_seen_timestamp_seconds",
        "When map last found the part at fault.",
        device + Label("target", target) + Label("kind", fault.finding.kind),
        Duration(fault.last_seen_ns) / 1s);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status RunMetrics(Arguments& arguments) {
  const std::optional<std::string> path = arguments.Text("--output");
  if (arguments.json())
    return WrongCall(
        "metrics has only Prometheus's format; `stat --json` has the counters");
  const auto selections = Selection::OpenAll(arguments);
  if (!selections.ok()) return selections.status();
  Exposition exposition;
  for (const Selection& selection : *selections) {
    if (absl::Status status = ExposeDevice(selection, exposition); !status.ok())
      return status;
  }
  // A collector must never read half a file.
  return path ? ReplaceFile(*path, exposition.Text())
              : PrintText(exposition.Text());
}

}  // namespace mrc::ctl
