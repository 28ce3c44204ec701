#include "engine/probe_runner.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "transport/peer.h"

namespace mrc {
namespace {

using Outcome = control::ProbeResult::Outcome;
using ProbeKind = control::Probe::Kind;

// More would wait for each other, and blur their round trips.
constexpr int kProbesPerTurn = 4;
// A timer that is this late shows that we were not running.
constexpr Duration kDescheduled = 2ms;
constexpr uint32_t kPsnMask = 0xFFFFFF;
constexpr uint32_t kEchoMask = 0xFFFF;
// A loop's payload ends with its number, to confirm the PSN of a corrupt one.
constexpr uint32_t kTagSize = 4;

wire::EndpointOp OpOf(const control::Probe& probe) {
  return probe.kind == ProbeKind::kEvProbe ? wire::EndpointOp::kEvProbe
                                           : wire::EndpointOp::kPortStatus;
}

}  // namespace

void ProbeRunner::Start(control::ProbePlan plan, Done done) {
  const size_t count = plan.probes.size() * plan.rounds;
  Run& run =
      runs_.emplace_back(Run{std::move(plan), std::move(done), next_id_});
  run.results.resize(count);
  run.sent_at.resize(count);
  next_id_ += count;
  next_event_ = kLongAgo;
}

void ProbeRunner::Abort() {
  for (Run& run : std::exchange(runs_, {})) run.done(std::move(run.results));
}

void ProbeRunner::OnTimer(PlaneSet carrier) {
  next_event_ = kNever;
  for (auto run = runs_.begin(); run != runs_.end();) {
    if (context_.now >= run->due && Advance(*run, carrier)) {
      run->done(std::move(run->results));
      run = runs_.erase(run);
    } else {
      next_event_ = std::min(next_event_, run++->due);
    }
  }
}

bool ProbeRunner::Advance(Run& run, PlaneSet carrier) {
  const Instant now = clock_.Now();
  if (run.issued == run.results.size()) {
    // The answers may be waiting in the link.
    if (run.awaited == 0 || now < run.due + kDescheduled ||
        std::exchange(run.extended, true)) {
      return true;
    }
    run.due = now + run.plan.timeout;
    return false;
  }

  const size_t size = run.plan.probes.size();
  const size_t round = run.issued / size;
  const size_t end = std::min(run.issued + kProbesPerTurn, (round + 1) * size);
  if (run.issued % size == 0) run.round_began = now;
  for (; run.issued < end; ++run.issued) {
    // Each round starts further on, so that no probe always meets a cold cache.
    const size_t which = (run.issued + round * 7) % size;
    const size_t index = round * size + which;
    const control::Probe& probe = run.plan.probes[which];
    if (!carrier.contains(probe.ev.plane)) {
      run.results[index].outcome = Outcome::kNoCarrier;
    } else if (!probe.is_loop() ||
               context_.ports_with_room().contains(probe.ev.plane)) {
      Send(probe, run.first_id + index);
      run.results[index].outcome = Outcome::kLost;
      run.sent_at[index] = now;
      ++run.awaited;
    }
  }
  const bool all_sent = run.issued == run.results.size();
  run.due = all_sent                 ? now + run.plan.timeout
            : run.issued % size == 0 ? run.round_began + run.plan.period
                                     : now;
  return all_sent && run.awaited == 0;
}

void ProbeRunner::Send(const control::Probe& probe, uint32_t id) {
  const uint32_t size = probe.kind == ProbeKind::kFullLoop
                            ? context_.congestion.mtu
                        : probe.is_loop() ? kTagSize
                                          : 0;
  uint8_t* const payload =
      size != 0 ? context_.frames.ScratchForNext() : nullptr;
  const wire::Bth bth =
      probe.is_loop() ? wire::Bth{.opcode = wire::Opcode::kWriteOnlyImm,
                                  .dest_qpn = loop_qpn_,
                                  .psn = Psn(id)}
                      : wire::Bth{.opcode = wire::Opcode::kEndpointRequest,
                                  .dest_qpn = kEndpointQpn,
                                  .psn = Psn(id & kEchoMask)};
  const size_t headers = probe.is_loop() ? wire::WriteHeaders::Size(bth)
                                         : wire::EndpointRequest::kSize;
  wire::TxFrame& frame = context_.frames.Add();
  uint8_t* const after_bth = bth.Write(
      EncapsulationTo(context_, context_.address,
                      probe.is_loop() ? context_.address : probe.destination,
                      probe.mode)
          .Begin(frame, context_.ports[probe.ev.plane.index()], probe.ev,
                 wire::TrafficClass::Of(probe.dscp, wire::Ecn::kNotCapable),
                 wire::Bth::kSize + headers, size));
  if (!probe.is_loop()) {
    wire::EndpointRequest{.op = OpOf(probe), .port_mask = probe.port_mask}
        .Write(after_bth);
    return;
  }
  wire::WriteHeaders{.message_size = size}.Write(bth, after_bth);
  std::memset(payload, static_cast<uint8_t>(id), size);
  wire::Store32(payload + size - kTagSize, id & kPsnMask);
  frame.payload = payload;
}

bool ProbeRunner::Claim(const wire::RxFrame& frame, const wire::Packet& packet,
                        bool intact) {
  const uint32_t psn = packet.bth.psn.value();
  const bool loop =
      packet.bth.dest_qpn == loop_qpn_ && packet.source == context_.address;
  if (loop && !intact &&
      (frame.body != nullptr ||
       wire::Load32(frame.data + frame.size - wire::kIcrcSize - kTagSize) !=
           psn)) {
    return false;
  }
  if (!loop &&
      (!intact || packet.bth.opcode != wire::Opcode::kEndpointResponse)) {
    return false;
  }
  for (Run& run : runs_) {
    const size_t index = (psn - run.first_id) & (loop ? kPsnMask : kEchoMask);
    if (index >= run.results.size() ||
        run.results[index].outcome != Outcome::kLost)
      continue;
    const control::Probe& probe =
        run.plan.probes[index % run.plan.probes.size()];
    if (loop ? probe.is_loop()
             : !probe.is_loop() && probe.destination == packet.source &&
                   OpOf(probe) == packet.endpoint_response.op) {
      Record(run, index, frame.plane, intact);
      break;
    }
  }
  return loop;
}

void ProbeRunner::Record(Run& run, size_t index, PlaneId port, bool intact) {
  run.results[index] = {intact ? Outcome::kAnswered : Outcome::kCorrupt, port,
                        run.arrivals++, clock_.Now() - run.sent_at[index]};
  if (--run.awaited == 0 && run.issued == run.results.size()) {
    next_event_ = run.due = kLongAgo;
  }
}

}  // namespace mrc
