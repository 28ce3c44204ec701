#include "controller/controller.h"

#include <linux/capability.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cerrno>

#include "absl/strings/match.h"
#include "controller/answer_check.h"
#include "controller/call.h"
#include "controller/policy_rules.h"

namespace mrc::control {
namespace {

constexpr Duration kAnswerPatience = 2s;
constexpr size_t kCallsAtOnce = 128;

absl::StatusOr<Call> Ask(const StateFolder& folder, int slot,
                         const Request& request, Duration patience) {
  absl::StatusOr<Call> call = Call::Dial(folder, slot, patience);
  if (call.ok()) call->Send<Request>(request);
  return call;
}

// Asks before it waits, so that a stopped process holds up no other.
template <typename Answer>
std::vector<absl::StatusOr<Answer>> AskAll(const StateFolder& folder,
                                           const std::vector<int>& slots,
                                           const Request& request) {
  std::vector<absl::StatusOr<Answer>> answers;
  while (answers.size() < slots.size()) {
    std::vector<absl::StatusOr<Call>> calls;
    for (size_t i = answers.size();
         i < slots.size() && calls.size() < kCallsAtOnce; ++i) {
      calls.push_back(Ask(folder, slots[i], request, kAnswerPatience));
    }
    for (const absl::StatusOr<Call>& call : calls) {
      answers.push_back(call.ok() ? call->Receive<Answer>() : call.status());
    }
  }
  return answers;
}

template <typename Profile>
std::vector<uint64_t> LeavingOnline(const std::map<uint64_t, Profile>& present,
                                    const std::map<uint64_t, Profile>& next) {
  std::vector<uint64_t> ids;
  for (const auto& [id, profile] : present) {
    const auto found = next.find(id);
    if (profile.state == ProfileState::kOnline &&
        (found == next.end() || found->second.state != ProfileState::kOnline)) {
      ids.push_back(id);
    }
  }
  return ids;
}

absl::Status RefuseIfUsed(const char* kind,
                          const std::vector<uint64_t>& leaving,
                          const std::vector<uint64_t>& used, int pid) {
  const auto both = std::ranges::find_first_of(leaving, used);
  if (both == leaving.end()) return absl::OkStatus();
  return Error(EBUSY, kind, " profile ", *both, " is used by a QP of process ",
               pid);
}

}  // namespace

bool HasCapability(int capability) {
  __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
  __user_cap_data_struct held[_LINUX_CAPABILITY_U32S_3] = {};
  syscall(SYS_capget, &header, held);
  return (held[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability)) !=
         0;
}

absl::StatusOr<Controller> Controller::Open(const DeviceConfig& device,
                                            const std::string& runtime_dir,
                                            std::optional<int> host) {
  absl::StatusOr<StateFolder> folder = StateFolder::Open(device, runtime_dir);
  if (!folder.ok()) return folder.status();
  return Controller(device, *std::move(folder), host);
}

absl::Status Controller::CheckPrivilege() const {
  const bool privileged =
      device_.link == LinkKind::kPacket ||
      std::ranges::any_of(device_.dpdk.ports, [](const std::string& port) {
        return !absl::StartsWith(port, "net_memif");
      });
  if (!privileged || HasCapability(CAP_NET_ADMIN)) return absl::OkStatus();
  return Error(EPERM, "controlling ", device_.name,
               " needs CAP_NET_ADMIN; run as root");
}

absl::Status Controller::Change(
    absl::FunctionRef<absl::Status(Policy&)> edit) const {
  absl::Status status = CheckPrivilege();
  if (!status.ok()) return status;
  {
    const absl::StatusOr<ProcessLock> lock = folder_.Lock();
    if (!lock.ok()) return lock.status();
    const absl::StatusOr<Policy> present = Read();
    if (!present.ok()) return present.status();
    Policy next = *present;
    status = edit(next);
    if (status.ok()) status = Admit(*present, next, device_);
    if (status.ok()) status = CheckUnused(*present, next);
    if (status.ok()) status = folder_.WritePolicy(host_, next);
    if (!status.ok()) return status;
  }
  status = Announce(folder_);
  folder_.ForEachOther(
      [&](const StateFolder& other) { status.Update(Announce(other)); });
  return status;
}

absl::Status Controller::Announce(const StateFolder& folder) const {
  // One that is stopped finds the request when it continues.
  for (const auto& answer : AskAll<bool>(
           folder, SlotsIn(folder), {.kind = Request::Kind::kReloadPolicy})) {
    const int error = ErrnoOf(answer.status());
    if (error != 0 && error != ETIMEDOUT && error != ECONNRESET) {
      return Error(error,
                   "the change is stored, but a process could not apply it: ",
                   answer.status().message());
    }
  }
  return absl::OkStatus();
}

absl::Status Controller::CheckUnused(const Policy& present,
                                     const Policy& next) const {
  const auto evs = LeavingOnline(present.ev_profiles, next.ev_profiles);
  const auto ccs = LeavingOnline(present.cc_profiles, next.cc_profiles);
  absl::Status status;
  if (evs.empty() && ccs.empty()) return status;
  for (const auto& [slot, member] :
       AllMembers(ProcessStatus::Detail::kDevice)) {
    if (!member.ok()) {
      return Error(EBUSY, "a process may be using the profile: ",
                   member.status().message());
    }
    status.Update(RefuseIfUsed("EV", evs, member->ev_profiles, member->pid));
    status.Update(RefuseIfUsed("CC", ccs, member->cc_profiles, member->pid));
  }
  return status;
}

std::vector<int> Controller::SlotsIn(const StateFolder& folder) const {
  std::vector<int> slots = folder.TakenSlots();
  std::erase_if(slots, [&](int slot) { return slot != host_.value_or(slot); });
  return slots;
}

bool Controller::IsOpenAnywhere() const {
  bool open = !SlotsIn(folder_).empty();
  folder_.ForEachOther(
      [&](const StateFolder& other) { open |= !SlotsIn(other).empty(); });
  return open;
}

void Controller::AddMembers(const StateFolder& folder,
                            ProcessStatus::Detail detail,
                            std::vector<Member>& members) const {
  const std::vector<int> slots = SlotsIn(folder);
  auto answers =
      AskAll<ProcessStatus>(folder, slots, {Request::Kind::kStatus, detail});
  for (size_t i = 0; i < slots.size(); ++i) {
    if (answers[i].ok() && !IsSound(*answers[i])) answers[i] = Malformed();
    if (ErrnoOf(answers[i].status()) != ECONNRESET)
      members.push_back({slots[i], std::move(answers[i])});
  }
}

std::vector<Controller::Member> Controller::Members(
    ProcessStatus::Detail detail) const {
  std::vector<Member> members;
  AddMembers(folder_, detail, members);
  return members;
}

std::vector<Controller::Member> Controller::AllMembers(
    ProcessStatus::Detail detail) const {
  std::vector<Member> members = Members(detail);
  folder_.ForEachOther(
      [&](const StateFolder& other) { AddMembers(other, detail, members); });
  return members;
}

absl::StatusOr<ProbeResults> Controller::Probe(const ProbePlan& plan) const {
  absl::StatusOr<ProbeResults> results = ProbeFrom(folder_, plan);
  // Each user has a local fabric of their own.
  if (device_.link == LinkKind::kLocal) return results;
  folder_.ForEachOther([&](const StateFolder& other) {
    if (ErrnoOf(results.status()) == ENOTCONN && !SlotsIn(other).empty())
      results = ProbeFrom(other, plan);
  });
  return results;
}

absl::StatusOr<ProbeResults> Controller::ProbeFrom(
    const StateFolder& folder, const ProbePlan& plan) const {
  // Far more than sending takes, even through the kernel on a busy host.
  const Duration sending =
      plan.rounds * (plan.period + plan.probes.size() * 100us);
  absl::Status status =
      Error(ENOTCONN, "no process has ", device_.name, " open");
  for (const int slot : SlotsIn(folder)) {
    const auto call =
        Ask(folder, slot, {.kind = Request::Kind::kProbe, .plan = plan},
            sending + 2 * plan.timeout + kAnswerPatience);
    auto results = call.ok() ? call->Receive<ProbeResults>() : call.status();
    if (results.ok() && !IsSound(*results, plan)) return Malformed();
    const int error = ErrnoOf(results.status());
    if (error == ENOTCONN) status = results.status();
    if (error == ETIMEDOUT)
      return Error(
          EIO,
          "the process that has the device does not answer; it may be stopped");
    if (error != ENOTCONN && error != ECONNRESET) return results;
  }
  return status;
}

}  // namespace mrc::control
