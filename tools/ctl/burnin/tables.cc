#include "ctl/burnin/tables.h"

#include "ctl/map/map_json.h"

namespace mrc::ctl::burnin {
namespace {

// Raise it when a key goes, or changes its meaning.
constexpr int64_t kReportFormat = 1;

void AddFigures(const Figures& figures, Row& row) {
  row.insert(row.end(), {{"gbps", CellOf(figures.Gbps())},
                         {"latency_us", CellOf(figures.LatencyUs())},
                         {"p99_us", CellOf(figures.highest_p99_us)},
                         {"packets", figures.packets},
                         {"lost_packets", figures.lost_packets}});
}

Table PlanesTable(const Record& record) {
  Table table{"planes"};
  for (const Lane& lane : record.lanes) {
    Row& row = table.rows.emplace_back(Row{{"plane", lane.Name()}});
    AddFigures(lane.Total(), row);
    row.insert(row.end(), {{"longest_stall_us", lane.longest_stall_us},
                           {"verified_bytes", lane.verified_bytes},
                           {"failed_steps", lane.failed_steps}});
  }
  return table;
}

Table FailuresTable(const Verdict& verdict) {
  Table table{"failures"};
  for (const Failure& failure : verdict.failures) {
    table.rows.push_back({{"target", failure.target},
                          {"check", std::string(failure.CheckName())},
                          {"detail", failure.text}});
  }
  return table;
}

Table FaultsTable(const Record& record) {
  Table table{.name = "faults", .json_only = true};
  for (const Finding& fault : record.links.Faults())
    table.rows.push_back(RowOf(fault));
  return table;
}

Table TimelineTable(const Record& record) {
  Table table{.name = "timeline", .json_only = true};
  for (const Event& event : record.timeline.events()) {
    table.rows.push_back({{"start_seconds", event.start},
                          {"end_seconds", event.end},
                          {"target", event.target},
                          {"kind", event.kind},
                          {"detail", event.detail}});
  }
  return table;
}

Table RanksTable(const Record& record) {
  Table table{.name = "ranks", .json_only = true};
  for (const Host& host : record.hosts) {
    table.rows.push_back({{"name", host.name},
                          {"device", host.device},
                          {"link", host.link},
                          {"address", host.address},
                          {"host", int64_t{host.number}},
                          {"probes", host.can_probe}});
  }
  return table;
}

Table RankPlanesTable(const Record& record) {
  Table table{.name = "rank_planes", .json_only = true};
  for (const Lane& lane : record.lanes) {
    for (uint64_t rank = 0; rank < lane.hosts.size(); ++rank) {
      AddFigures(
          lane.hosts[rank],
          table.rows.emplace_back(Row{{"rank", rank}, {"plane", lane.Name()}}));
    }
  }
  return table;
}

}  // namespace

std::vector<Table> TablesOf(const Record& record, const Verdict& verdict) {
  return {PlanesTable(record),          FailuresTable(verdict),
          FaultsTable(record),          TimelineTable(record),
          RanksTable(record),           RankPlanesTable(record),
          LinksOf(record.links.total())};
}

std::string JsonReport(const Record& record, const Verdict& verdict) {
  const Settings& settings = record.settings;
  const Thresholds& limit = settings.thresholds;
  return JsonOf(
      TablesOf(record, verdict), verdict.Status(),
      {{"format", kReportFormat},
       {"verdict", std::string(verdict.Name())},
       {"complete", record.ending.ok()},
       {"label", settings.label},
       {"start", TimeText(record.start_unix_ns)},
       {"seconds", record.seconds},
       {"planned_seconds", settings.seconds},
       {"pattern", std::string(perf::Traffic{settings.pattern}.Name())},
       {"min_gbps", CellOf(limit.min_gbps)},
       {"min_plane_gbps", CellOf(limit.min_plane_gbps)},
       {"min_share_percent", limit.min_share_percent},
       {"max_latency_us", CellOf(limit.max_latency_us)},
       {"max_loss_percent", limit.max_loss_percent},
       {"max_stall_us", limit.max_stall_us},
       {"omitted_events", record.timeline.omitted()}});
}

}  // namespace mrc::ctl::burnin
