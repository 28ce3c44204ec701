#include "session.h"

#include <cerrno>
#include <utility>
#include <vector>

#include "base/error.h"
#include "measure/cpu_times.h"
#include "measure/monitor.h"
#include "measure/threads.h"

namespace mrc::perf {
namespace {

Duration PlaneInterval(const Session& session) {
  const double seconds = session.options.format.plane_interval;
  if (seconds == 0 || session.library.has_extensions)
    return FromSeconds(seconds);
  session.text.Note(
      "this MRC library does not report on planes; ignoring --plane_interval");
  return 0ns;
}

// The rounds of a connected session.
class Rounds {
 public:
  Rounds(const Session& session, const Connection& connection)
      : session_(session),
        group_(session.group),
        results_(session.results),
        endpoint_(*connection.endpoint),
        monitor_(endpoint_, group_, session.text, results_,
                 PlaneInterval(session), connection.crowded) {}

  absl::Status PlayAll();

 private:
  absl::Status WarmUp(uint32_t size);
  absl::Status Measure(uint32_t size);
  // Sets `row` once the round has begun, however it ends.
  absl::Status Play(const Parameters& test, uint32_t size,
                    std::optional<Row>& row);
  absl::Status Merge(Outcome own, absl::Status status, Row& row);
  absl::Status Submit(const Outcome& own, absl::Status status, Row& row);
  void Judge(const Row& row);

  const Session& session_;
  Group& group_;
  Results& results_;
  Endpoint& endpoint_;
  Monitor monitor_;
  uint32_t round_ = 0;
  // The first threshold missed. The remaining sizes still run.
  absl::Status verdict_;
};

absl::Status Rounds::PlayAll() {
  const Parameters& test = results_.test;
  const std::vector<uint32_t> sizes = test.Sizes();
  absl::Status status;
  for (size_t i = 0; status.ok() && (test.endless || i < sizes.size()); ++i) {
    const uint32_t size = sizes[i % sizes.size()];
    if (test.warm_up && i < sizes.size()) status = WarmUp(size);
    if (status.ok()) status = Measure(size);
  }
  if (test.endless && ErrnoOf(status) == EINTR && !results_.rows.empty()) {
    group_.Fail(status);
    // The row that was cut short counts only if there is no other.
    if (results_.rows.size() == 1) Judge(results_.rows[0]);
    return verdict_;
  }
  status.Update(verdict_);
  return status.ok() ? group_.Barrier() : status;
}

absl::Status Rounds::WarmUp(uint32_t size) {
  Parameters test = results_.test;
  test.iterations = test.depth;
  test.seconds = test.margin = test.rate_limit = 0;
  std::optional<Row> unused;
  return Play(test, size, unused);
}

absl::Status Rounds::Measure(uint32_t size) {
  std::optional<Row> played;
  absl::Status status = Play(results_.test, size, played);
  if (!played) return status;
  const Row& row = results_.AddRow(*std::move(played));
  if (status.ok() || row.tally.messages > 0)
    session_.text.PrintRow(results_.test, row);
  if (status.ok()) Judge(row);
  return status;
}

absl::Status Rounds::Play(const Parameters& test, uint32_t size,
                          std::optional<Row>& row) {
  const CpuTimes before = CpuTimes::Read();
  if (absl::Status status = group_.Barrier(); !status.ok()) return status;
  auto [status, tally, flows] =
      PlayOnThreads({test, round_++, size, endpoint_, monitor_});
  row = {.size = size,
         .cpu_percent = CpuTimes::Read().PercentBusySince(before)};

  // Before a peer may leave, which on some links takes the carrier away.
  results_.network = QueryNetwork(endpoint_);
  Outcome own = {endpoint_.rank(), results_.device, tally, std::move(flows),
                 results_.network};
  // Also after a failure, since what was done until then is worth reporting.
  if (!status.ok()) group_.Fail(status);
  status = group_.is_hub() ? Merge(std::move(own), status, *row)
                           : Submit(own, status, *row);

  const Tally& all = row->tally;
  if (status.ok() && test.verify && all.verified_bytes != all.sent_bytes) {
    return Error(EBADMSG, "verification failed: ", all.sent_bytes,
                 " bytes were sent, but ", all.verified_bytes, " arrived");
  }
  return status;
}

absl::Status Rounds::Merge(Outcome own, absl::Status status, Row& row) {
  absl::StatusOr<std::vector<Outcome>> outcomes =
      status.ok() ? group_.Collect<Outcome>() : status;
  if (!outcomes.ok()) {
    status = outcomes.status();
    group_.Fail(status);
    outcomes = group_.CollectLast<Outcome>();
  }
  outcomes->insert(outcomes->begin(), std::move(own));

  const bool launched = results_.role == Role::kRank;
  const size_t ranks = results_.ranks.size();
  for (Outcome& outcome : *outcomes) {
    row.tally.Add(outcome.tally);
    for (const Flow& flow : outcome.flows) {
      if (launched && flow.from < ranks && flow.to < ranks)
        row.flows.push_back(flow);
    }
    if (outcome.rank >= ranks) continue;
    if (launched && outcome.rank != 0) results_.network.Add(outcome.network);
    results_.ranks[outcome.rank].device = std::move(outcome.device);
    results_.ranks[outcome.rank].network = std::move(outcome.network);
  }
  group_.SendToAll(row.tally);
  return status;
}

absl::Status Rounds::Submit(const Outcome& own, absl::Status status, Row& row) {
  group_.SendToAll(own);
  absl::StatusOr<std::vector<Tally>> merged =
      status.ok() ? group_.Collect<Tally>() : status;
  if (!merged.ok()) {
    status = merged.status();
    group_.Fail(status);
    merged = group_.CollectLast<Tally>();
  }
  row.tally = merged->empty() ? own.tally : merged->front();
  return status;
}

void Rounds::Judge(const Row& row) {
  if (!group_.is_hub()) return;
  const Options& options = session_.options;
  verdict_.Update(options.thresholds.Check(row, results_, options.format));
}

}  // namespace

absl::Status RunSession(const Session& session) {
  Connection connection;
  absl::Status status = SetUp(session, connection);
  if (status.ok()) {
    session.text.PrintHeading(session.results);
    status = Rounds(session, connection).PlayAll();
  }
  // Before the device closes, so that the cause is not taken for a dead fabric.
  if (!status.ok()) session.group.Fail(status);
  session.group.DropStandbys();
  return status;
}

}  // namespace mrc::perf
