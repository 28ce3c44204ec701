#include "measure/run.h"

#include <cerrno>
#include <utility>

#include "base/error.h"
#include "clock.h"

namespace mrc::perf {
namespace {

Meter MakeMeter(const Run& run) {
  std::vector<Instant> fault_starts;
  for (const Duration start : run.test.FaultStarts()) {
    fault_starts.push_back(run.endpoint.device().opened() + start);
  }
  const Duration margin = FromSeconds(run.test.margin);
  return {run.start + margin, std::move(fault_starts),
          margin > 0ns ? run.deadline - margin : kNever};
}

}  // namespace

Run::Run(const Round& round, uint32_t thread, Instant start)
    : test(round.test),
      round(round.number),
      size(round.size),
      endpoint(round.endpoint),
      monitor(round.monitor),
      thread(thread),
      start(start),
      deadline(test.seconds > 0 ? start + FromSeconds(test.seconds) : kNever),
      meter(MakeMeter(*this)) {
  const size_t partners = endpoint.partners().size();
  if (partners > 1) partner_meters.assign(partners, meter);
}

MessageId Run::Outgoing(uint32_t qp, uint64_t number) const {
  const auto qps = static_cast<uint32_t>(test.QpsToEachPartner());
  return {.from = endpoint.rank(),
          .to = endpoint.partners()[qp / qps].rank,
          .qp = qp % qps,
          .round = round,
          .number = number};
}

MessageId Run::Incoming(uint32_t qp, uint64_t number) const {
  MessageId id = Outgoing(qp, number);
  std::swap(id.from, id.to);
  return id;
}

absl::Status Run::Fill(uint32_t qp, uint64_t number, uint8_t* message) {
  return endpoint.buffer().Fill({message, size}, host_copy,
                                [&](std::span<uint8_t> bytes) {
                                  FillPayload(Outgoing(qp, number), bytes);
                                });
}

absl::Status Run::Verify(uint32_t qp, uint64_t number, const uint8_t* message) {
  const auto bytes = endpoint.buffer().View({message, size}, host_copy);
  if (!bytes.ok()) return bytes.status();
  const absl::Status status = CheckPayload(Incoming(qp, number), *bytes);
  if (!status.ok()) return VerificationError(qp, status.message());
  verified_bytes += size;
  return absl::OkStatus();
}

absl::Status Run::VerificationError(uint32_t qp, absl::string_view what) const {
  const MessageId id = Incoming(qp, 0);
  return Error(EBADMSG, "verification failed on QP ", id.qp, " from ",
               monitor.group().NameOf(id.from), ": ", what);
}

Tally Run::Total() const {
  Tally tally = meter.Read();
  tally.sent_bytes = sent_messages * size;
  tally.verified_bytes = verified_bytes;
  tally.latency = latency;
  return tally;
}

std::vector<Flow> Run::Flows() const {
  std::vector<Flow> flows;
  const std::vector<Partner>& partners = endpoint.partners();
  for (size_t i = 0; i < partners.size(); ++i) {
    if (!partners[i].is_target) continue;
    flows.push_back(
        {endpoint.rank(), partners[i].rank,
         partner_meters.empty() ? Total() : partner_meters[i].Read()});
  }
  return flows;
}

}  // namespace mrc::perf
