#include "lab/switches.h"

#include <bpf/libbpf.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstdio>
#include <utility>

#include "base/error.h"
#include "config/environment.h"
#include "fabric/switch_queue.h"
#include "wire/ip.h"

namespace mrc::lab {
namespace {

using fabric::FaultKind;

alignas(8) constexpr uint8_t kObject[] = {
#include "switch_object.inc"
};

// The layout of the program's Queue.
using EmptyQueue = std::array<uint64_t, 2>;

int PrintIfAsked(libbpf_print_level level, const char* format, va_list rest) {
  const bool asked = EnvironmentLogger().enabled(LogLevel::kWarn);
  return asked && level == LIBBPF_WARN ? std::vfprintf(stderr, format, rest)
                                       : 0;
}

SwitchAction ActionOf(FaultKind kind) {
  switch (kind) {
    // Taking many links down is slow, so the switches drop in the meantime.
    case FaultKind::kDown:
    case FaultKind::kFlap:
    case FaultKind::kBlackhole:
    case FaultKind::kLoss:
      break;
    case FaultKind::kCorrupt:
      return kActionCorrupt;
    case FaultKind::kDup:
      return kActionDuplicate;
    case FaultKind::kTrim:
      return kActionTrim;
    case FaultKind::kEcn:
      return kActionMark;
    case FaultKind::kDelay:
      return kActionDelay;
    case FaultKind::kRate:
      return kActionLimitRate;
    case FaultKind::kMtu:
      return kActionLimitSize;
  }
  return kActionDrop;
}

SwitchFault Compile(const fabric::Fault& fault) {
  const auto part = [](std::optional<int> index) {
    return static_cast<int16_t>(index.value_or(kNone));
  };
  SwitchFault entry{};
  entry.plane = part(fault.target.plane);
  entry.t0 = part(fault.target.t0);
  entry.t1 = part(fault.target.t1);
  entry.host = part(fault.target.host);
  entry.action = ActionOf(fault.kind);
  entry.mtu = fault.mtu;
  const bool always =
      entry.action == kActionDrop && fault.kind != FaultKind::kLoss;
  entry.chance = std::llround(std::ldexp(always ? 1 : fault.probability, 32));
  entry.delay_ns = fault.period.count();
  if (fault.kind == FaultKind::kRate) {
    const auto wait = [&](double share) {
      return fault.rate.TimeFor(std::llround(share * fabric::kQueueBytes));
    };
    entry.ps_per_byte = fault.rate.TimeFor(1000).count();
    entry.mark_from_ns = wait(fabric::kMarkFrom).count();
    entry.mark_all_ns = wait(fabric::kMarkAll).count();
    entry.full_ns = std::max(wait(1), 1ns).count();
  }
  return entry;
}

absl::Status LoadError() {
  const absl::Status cause =
      SystemError("cannot load the switches' eBPF program");
  return Error(ErrnoOf(cause), cause.message(),
               ErrnoOf(cause) == EPERM
                   ? ""
                   : "; it needs Linux 5.13 or later with CONFIG_BPF_SYSCALL, "
                     "and MRC_LOG=warn shows the kernel's reason");
}

}  // namespace

Switches::Switches(bpf_object* object) : object_(object, bpf_object__close) {}

absl::StatusOr<Switches> Switches::Load(int hosts) {
  libbpf_set_print(PrintIfAsked);
  Switches switches(bpf_object__open_mem(kObject, sizeof kObject, nullptr));
  bpf_object* object = switches.object_.get();
  if (object == nullptr) return LoadError();
  for (const char* table : {"ports", "routes"}) {
    bpf_map__set_max_entries(bpf_object__find_map_by_name(object, table),
                             EndOfIndexes(hosts));
  }
  if (bpf_object__load(object) != 0) return LoadError();
  const absl::Status status = switches.Activate(0);
  if (!status.ok()) return status;
  return switches;
}

int Switches::program() const {
  return bpf_program__fd(bpf_object__next_program(object_.get(), nullptr));
}

int Switches::held_frames() const {
  return bpf_object__find_map_fd_by_name(object_.get(), "held_frames");
}

template <typename Key, typename Value>
absl::Status Switches::Write(const char* table, const Key& key,
                             const Value& value) {
  if (bpf_map__update_elem(bpf_object__find_map_by_name(object_.get(), table),
                           &key, sizeof key, &value, sizeof value,
                           BPF_ANY) != 0) {
    return SystemError(absl::StrCat("cannot write the switches' ", table));
  }
  return absl::OkStatus();
}

absl::Status Switches::AddPort(const Link& link, Neighbour faces) {
  End own = link.AtT0();
  End other = link.FarEnd();
  RouteKey route = {link.T0Usid().Pack(), link.FarUsid().Pack()};
  if (faces == kFacesT0) {
    std::swap(own, other);
    std::swap(route.own_usid, route.next_usid);
  }
  SwitchPort port{};
  std::ranges::copy(own.mac, std::ranges::copy(other.mac, port.macs).out);
  port.own_usid = route.own_usid;
  port.faces = faces;
  port.plane = link.plane.index();
  port.t0 = static_cast<int16_t>(link.t0);
  port.t1 = static_cast<int16_t>(link.t1);
  const absl::Status status = Write("ports", own.index, port);
  return status.ok() ? Write("routes", route, own.index) : status;
}

absl::Status Switches::AddLink(const Link& link) {
  if (link.to_host()) return AddPort(link, kFacesHost);
  const absl::Status status = AddPort(link, kFacesT1);
  return status.ok() ? AddPort(link, kFacesT0) : status;
}

absl::Status Switches::SetFault(int slot, const fabric::Fault& fault) {
  absl::Status status = Write("faults", slot, Compile(fault));
  for (int queue = 0; queue < kMaxHosts; ++queue) {
    status.Update(Write("queues", slot * kMaxHosts + queue, EmptyQueue{}));
  }
  return status;
}

absl::Status Switches::Activate(uint64_t slots) {
  constexpr wire::DscpMap kDscp;
  return Write("settings", 0,
               SwitchSettings{.active_faults = slots,
                              .locator = kPlan.locator,
                              .trimmable = kDscp.trimmable,
                              .retransmit = kDscp.retransmit,
                              .trimmed = kDscp.trimmed,
                              .trimmed_last_hop = kDscp.trimmed_last_hop,
                              .control = kDscp.control});
}

absl::StatusOr<Switches::Counters> Switches::ReadCounters() const {
  const bpf_map* table =
      bpf_object__find_map_by_name(object_.get(), "counters");
  Counters counters{};
  for (uint32_t i = 0; i < counters.size(); ++i) {
    if (bpf_map__lookup_elem(table, &i, sizeof i, &counters[i],
                             sizeof counters[i], 0) != 0) {
      return SystemError("cannot read the switches' counters");
    }
  }
  return counters;
}

}  // namespace mrc::lab
