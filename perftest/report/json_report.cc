#include "report/json_report.h"

#include <nlohmann/json.hpp>

namespace mrc::perf {
namespace {

using Json = nlohmann::ordered_json;

Json TestInfo(const Results& results, RateUnit unit) {
  constexpr const char* kRoles[] = {"client", "server", "rank"};
  const Parameters& test = results.test;
  return {{"test", test.TestName()},
          {"Device", results.device},
          {"Number_of_qps", test.qps},
          {"threads", test.threads},
          {"engines", results.engines > 0 ? Json(results.engines) : Json()},
          {"TX_depth", test.depth},
          {"CQ_Moderation", test.signal_period},
          {"Max_inline_data", test.inline_size},
          {"Mtu", results.mtu},
          {"role", kRoles[static_cast<int>(results.role)]},
          {"ranks", test.traffic.ranks},
          {"pattern", test.traffic.Name()},
          {"bidirectional", test.traffic.bidirectional},
          {"reversed", test.traffic.reversed},
          {"verify", test.verify},
          {"faults", test.faults},
          {"rate_unit", unit.name}};
}

class RowWriter {
 public:
  RowWriter(const Parameters& test, const Row& row, const Format& format)
      : latency_(test.latency), row_(row), format_(format) {}

  Json Write() const {
    Json json = {{"MsgSize", row_.size}};
    AddFigures(row_.tally, json);
    if (format_.cpu) json["CPU_util"] = row_.cpu_percent;
    if (row_.flows.empty()) return json;
    json["slowest_pair"] = PairOf(row_.Slowest());
    for (const Flow& flow : row_.flows) json["pairs"].push_back(PairOf(flow));
    return json;
  }

 private:
  Json PairOf(const Flow& flow) const {
    Json json = {{"from", flow.from}, {"to", flow.to}};
    AddFigures(flow.tally, json);
    json["longest_stall_us"] = flow.tally.longest_stall_us;
    return json;
  }

  void AddFigures(const Tally& tally, Json& json) const {
    json["n_iterations"] = tally.messages;
    if (latency_) {
      const Latency& time = tally.latency;
      json["t_min"] = time.min;
      json["t_max"] = time.max;
      json["t_typical"] = time.median;
      json["t_avg"] = time.mean;
      json["t_stdev"] = time.deviation;
      json["percentile_99"] = time.p99;
      json["percentile_99.9"] = time.p999;
    } else {
      const Rates rates(tally, row_.size, format_);
      json["BW_peak"] = rates.peak;
      json["BW_average"] = rates.average;
      json["MsgRate"] = rates.millions_per_second;
      json["BW_worst"] = rates.worst;
    }
    json["seconds"] = tally.seconds;
  }

  const bool latency_;
  const Row& row_;
  const Format& format_;
};

Json IntervalOf(const Interval& interval, RateUnit unit) {
  Json planes = Json::array();
  for (const Interval::Plane& plane : interval.planes) {
    planes.push_back({{"rate", unit.FromBytes(plane.bytes_per_second)},
                      {"state", plane.state}});
  }
  return {{"end_seconds", interval.end_seconds},
          {"paths_usable", interval.paths_usable},
          {"planes", planes}};
}

// These keys are there even if no device was opened.
Json NetworkOf(const NetworkState& network) {
  const auto if_known = [&](uint64_t count) {
    return network.known ? Json(count) : Json();
  };
  Json json = {{"packets_sent", if_known(network.Counter("packets_sent"))},
               {"retransmits", if_known(network.Counter("retransmits"))},
               {"paths_used", if_known(network.paths_used)},
               {"planes", Json::array()}};
  for (const PlaneState& plane : network.planes) {
    json["planes"].push_back({{"tx_bytes", plane.tx_bytes},
                              {"tx_packets", plane.tx_packets},
                              {"lost_packets", plane.lost_packets},
                              {"retirements", plane.retirements},
                              {"state", plane.Name()}});
  }
  return json;
}

Json MrcOf(const Results& results, RateUnit unit) {
  Json json = NetworkOf(results.network);
  json["longest_stall_us"] = results.total.longest_stall_us;
  json["fault_stall_us"] = results.total.fault_stall_us;
  json["verified_bytes"] = results.total.verified_bytes;
  json["intervals"] = Json::array();
  for (const Interval& interval : results.intervals) {
    json["intervals"].push_back(IntervalOf(interval, unit));
  }
  if (!results.network.known) return json;
  // A peer names these, and must not replace the keys above.
  for (const auto& [name, value] : results.network.counters) {
    json.emplace(name, value);
  }
  return json;
}

Json RanksOf(const Results& results) {
  Json ranks = Json::array();
  for (const RankState& rank : results.ranks) {
    Json json = {{"host", rank.host}, {"Device", rank.device}};
    json.update(NetworkOf(rank.network));
    ranks.push_back(std::move(json));
  }
  return ranks;
}

}  // namespace

std::string JsonReport(const Results& results, const Format& format) {
  Json rows = Json::array();
  for (const Row& row : results.rows) {
    rows.push_back(RowWriter(results.test, row, format).Write());
  }
  const Json report = {
      {"status",
       results.status.ok() ? "ok" : std::string(results.status.message())},
      {"test_info", TestInfo(results, format.unit())},
      {"results", rows.empty() ? Json::object() : rows.back()},
      {"rows", rows},
      {"mrc", MrcOf(results, format.unit())},
      {"ranks", RanksOf(results)}};
  return report.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace mrc::perf
