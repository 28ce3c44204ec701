// mrc_ctl deny, and allow

#include "ctl/denials.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "ctl/commands.h"
#include "ctl/policies.h"
#include "ctl/report.h"

namespace mrc::ctl {
namespace {

bool SamePaths(const control::Denial& a, const control::Denial& b) {
  return a.target == b.target && a.peer == b.peer;
}

// `own` is the host whose ports the policy is for, as far as it is known.
bool ClosesEveryPort(const control::Policy& policy, std::optional<int> own,
                     const Selection& selection) {
  if (selection.device().address != IpAddress{})
    own = selection.plan().HostOf(selection.device().address);
  const auto closes_all = [&](int host) {
    PlaneSet open =
        PlaneSet::FirstN(selection.plan().planes) - policy.disabled_ports;
    for (const PlaneId plane : open) {
      for (const control::Denial& denial : policy.denials) {
        if (!denial.peer && denial.target.IsOn(selection.plan().RouteBetween(
                                host, host, plane, 0)))
          open.erase(plane);
      }
    }
    return open.empty();
  };
  if (own) return closes_all(*own);
  return std::ranges::any_of(
      policy.denials, [&](const control::Denial& denial) {
        return closes_all(denial.target.host.value_or(
            denial.target.t0.value_or(0) * selection.plan().hosts_per_t0));
      });
}

// A host obeys its own policy and the one for all hosts together.
bool StrandsAHost(const control::Policy& edited, const Policies& stored,
                  const Selection& selection) {
  const std::optional<int> own = selection.controller.host();
  return std::ranges::any_of(stored, [&](const auto& one) {
    const auto& [host, other] = one;
    control::Policy both = edited;
    if (host != own) control::AddBeneath(both, other);
    return ClosesEveryPort(both, own ? own : host, selection);
  });
}

absl::Status RemoveDenial(control::Policy& policy,
                          const control::Denial& denial) {
  const fabric::Part& target = denial.target;
  const size_t removed =
      std::erase_if(policy.denials, [&](const control::Denial& held) {
        return target.plane ? SamePaths(held, denial)
                            : !denial.peer || held.peer == denial.peer;
      });
  const bool whole_ports =
      !denial.peer && !target.t0 && !target.t1 && !target.host;
  const PlaneSet enabled = !whole_ports   ? PlaneSet()
                           : target.plane ? PlaneSet(1U << *target.plane)
                                          : policy.disabled_ports;
  const bool enables = !(policy.disabled_ports & enabled).empty();
  policy.disabled_ports = policy.disabled_ports - enabled;
  if (removed != 0 || enables || !target.plane) return absl::OkStatus();
  return Error(ENOENT, target.Name(),
               " is not denied in those words, with the same --peer and "
               "--host; `mrc_ctl deny` lists what is, and only root can lift "
               "what is by root");
}

absl::Status PrintDenials(Arguments& arguments, const Selection& selection) {
  const absl::StatusOr<Policies> policies = ReadPolicies(selection);
  if (!policies.ok()) return policies.status();
  const absl::StatusOr<control::Policy> roots = selection.RootsPolicy();
  if (!roots.ok()) return roots.status();
  Table table{
      "denials",
      {},
      absl::StrCat("Nothing is denied on ", selection.device().name, ".")};
  const auto list = [&](const control::Policy& policy, const Cell& only,
                        bool by_root) {
    const auto by = [&](const char* who) {
      return std::string(by_root ? "root" : who);
    };
    for (const PlaneId port : policy.disabled_ports) {
      table.rows.push_back({{"target", fabric::Part{port.index()}.Name()},
                            {"peer", {}},
                            {"host", only},
                            {"by", by("port")}});
    }
    for (const control::Denial& denial : policy.denials) {
      table.rows.push_back(
          {{"target", denial.target.Name()},
           {"peer", denial.peer ? Cell(denial.peer->ToString()) : Cell()},
           {"host", only},
           {"by", by(denial.by_map ? "map" : "deny")}});
    }
  };
  list(*roots, Cell(), true);
  for (const auto& [host, policy] : *policies)
    list(policy, host ? Cell(int64_t{*host}) : Cell(), false);
  return Print(arguments, {table});
}

// Makes `allow all` reach what was denied for single hosts.
absl::Status AllowOnEachHost(const Selection& selection,
                             const control::Denial& all) {
  if (selection.controller.host()) return absl::OkStatus();
  const absl::StatusOr<Policies> policies = ReadPolicies(selection);
  if (!policies.ok()) return policies.status();
  absl::Status status;
  for (const auto& [host, unused] : *policies) {
    if (!host) continue;
    const auto controller = control::Controller::Open(
        selection.device(), selection.environment.runtime_dir, host);
    if (!controller.ok()) return controller.status();
    status.Update(controller->Change(
        [&](control::Policy& policy) { return RemoveDenial(policy, all); }));
  }
  return status;
}

absl::Status EditDenials(Arguments& arguments, bool deny) {
  const std::optional<std::string> peer_text = arguments.Text("--peer");
  const std::vector<std::string> lists = arguments.Rest();
  const absl::StatusOr<Selection> selection = Selection::Open(arguments);
  if (!selection.ok()) return selection.status();
  if (lists.empty() && deny && !peer_text)
    return PrintDenials(arguments, *selection);
  if (lists.empty())
    return WrongCall("expected a target, such as plane3",
                     deny ? "" : ", or all");

  std::optional<IpAddress> peer;
  if (peer_text) {
    const auto parsed = ParsePeer(*peer_text, selection->plan(), std::nullopt);
    if (!parsed.ok()) return parsed.status();
    peer = *parsed;
  }
  std::vector<control::Denial> denials;
  for (const std::string& list : lists) {
    for (const absl::string_view text : absl::StrSplit(list, ',')) {
      const auto target = ParseTarget(std::string(text), selection->plan());
      if (!target.ok()) return target.status();
      denials.push_back({*target, peer});
    }
  }
  absl::Status changed =
      selection->controller.Change([&](control::Policy& policy) {
        absl::Status status;
        for (const control::Denial& denial : denials) {
          status.Update(deny ? AddDenial(policy, denial, *selection)
                             : RemoveDenial(policy, denial));
        }
        return status;
      });
  for (const control::Denial& denial : denials) {
    if (changed.ok() && !deny && !denial.target.plane)
      changed = AllowOnEachHost(*selection, denial);
  }
  if (changed.ok() && !selection->controller.IsOpenAnywhere()) {
    absl::FPrintF(stderr,
                  "mrc_ctl: no process has %s open, so this holds for later "
                  "ones; --device names another device\n",
                  selection->device().name);
  }
  return changed.ok() ? PrintDenials(arguments, *selection) : changed;
}

}  // namespace

absl::Status AddDenial(control::Policy& policy, const control::Denial& denial,
                       const Selection& selection) {
  const bool hashed =
      selection.device().transport.entropy == fabric::EntropyMode::kUdp;
  if (hashed && denial.target.t1 && !denial.peer) {
    return Error(EINVAL,
                 "switches hash this device's packets, so it cannot avoid a "
                 "T1; deny the plane, or one path with --peer");
  }
  const auto same = std::ranges::find_if(
      policy.denials,
      [&](const control::Denial& held) { return SamePaths(held, denial); });
  if (same != policy.denials.end()) {
    same->by_map &= denial.by_map;
    return absl::OkStatus();
  }
  const absl::StatusOr<Policies> stored = ReadPolicies(selection);
  if (!stored.ok()) return stored.status();
  absl::StatusOr<control::Policy> with_roots = selection.RootsPolicy();
  if (!with_roots.ok()) return with_roots.status();
  policy.denials.push_back(denial);
  control::AddBeneath(*with_roots, policy);
  if (denial.target.plane && !StrandsAHost(*with_roots, *stored, selection))
    return absl::OkStatus();
  policy.denials.pop_back();
  return Error(EINVAL, "denying ", denial.target.Name(),
               " would leave no port open");
}

absl::Status RunDeny(Arguments& arguments) {
  return EditDenials(arguments, true);
}
absl::Status RunAllow(Arguments& arguments) {
  return EditDenials(arguments, false);
}

}  // namespace mrc::ctl
