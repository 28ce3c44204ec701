#include "report/summary.h"

#include <algorithm>
#include <set>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace mrc::perf {
namespace {

using absl::StrAppend;
using absl::StrAppendFormat;
using absl::StrCat;
using absl::StrFormat;

constexpr size_t kPairsListed = 4;

std::string Line(const char* label, const std::string& value) {
  return StrFormat(" %-14s : %s\n", label, value);
}

double Percent(uint64_t part, uint64_t whole) {
  return whole == 0
             ? 0
             : 100 * static_cast<double>(part) / static_cast<double>(whole);
}

std::string RanksLine(const Results& results) {
  if (results.role != Role::kRank) return "";
  std::set<std::string> hosts;
  for (const RankState& rank : results.ranks) hosts.insert(rank.host);
  return Line("Ranks", StrCat(results.ranks.size(), " on ", hosts.size(),
                              hosts.size() == 1 ? " host, " : " hosts, ",
                              results.test.traffic.Name()));
}

std::string ThreadsLine(const Results& results) {
  if (results.test.threads == 1 && results.engines <= 1) return "";
  std::string text = StrCat(results.test.threads);
  if (results.engines > 0) StrAppend(&text, ", engines ", results.engines);
  return Line("Threads", text);
}

std::string PlaneLines(const NetworkState& network) {
  std::string shares;
  std::string losses;
  bool any_lost = false;
  for (const PlaneState& plane : network.planes) {
    const char* gap = shares.empty() ? "" : "  ";
    StrAppendFormat(&shares, "%s%.1f%%", gap,
                    Percent(plane.tx_bytes, network.TxBytes()));
    if (!plane.IsUsable()) StrAppend(&shares, " (", plane.Name(), ")");
    StrAppend(&losses, gap, plane.lost_packets);
    any_lost |= plane.lost_packets > 0;
  }
  return Line("Plane shares", shares) +
         (any_lost ? Line("Plane losses", losses) : "");
}

std::string SenderLines(const NetworkState& network) {
  if (network.TxBytes() == 0) return "";
  const uint64_t sent = network.Counter("packets_sent");
  const uint64_t resent = network.Counter("retransmits");
  return Line("Paths used", StrCat(network.paths_used, " of ", network.paths)) +
         PlaneLines(network) +
         Line("Resent", StrFormat("%d of %d packets (%.3f%%)", resent, sent,
                                  Percent(resent, sent)));
}

// The planes of a client that only receives would tell nothing.
const NetworkState& SendersNetwork(const Results& results) {
  const Traffic& traffic = results.test.traffic;
  const bool server_sends = results.role == Role::kClient && traffic.reversed &&
                            !traffic.bidirectional;
  return server_sends ? results.ranks.back().network : results.network;
}

// Of the last row.
std::string PairLines(const Results& results, const Format& format) {
  const Row& row = results.rows.back();
  if (row.flows.empty()) return "";
  std::vector<Flow> flows = row.flows;
  std::ranges::stable_sort(
      flows, {}, [](const Flow& flow) { return flow.tally.AverageRate(); });
  const auto figure = [&](const Flow& flow) {
    if (results.test.latency)
      return StrFormat("%.2f usec", flow.tally.latency.mean);
    return StrFormat("%.2f %s", Rates(flow.tally, row.size, format).average,
                     format.unit().name);
  };
  std::string text = Line("Pairs", StrCat(flows.size(), ", median ",
                                          figure(flows[flows.size() / 2]),
                                          ", best ", figure(flows.back())));
  for (size_t i = 0; i < std::min(kPairsListed, flows.size()); ++i) {
    text += Line(i == 0 ? "Slowest pairs" : "",
                 StrCat(figure(flows[i]), ", ", results.NameOf(flows[i])));
  }
  return text;
}

}  // namespace

std::string HeadingLines(const Results& results) {
  const Parameters& test = results.test;
  return Line("Test", StrCat(test.TestName(), " over MRC",
                             test.traffic.bidirectional ? ", both ways" : "",
                             test.traffic.reversed ? ", reversed" : "",
                             test.verify ? ", verified" : "")) +
         RanksLine(results) +
         Line("Device", StrCat(results.device, ", MTU ", results.mtu)) +
         ThreadsLine(results) +
         Line("QPs",
              StrCat(test.qps, test.threads > 1 ? " for each thread" : "",
                     ", TX depth ", test.depth)) +
         (test.faults.empty() ? "" : Line("Faults", test.faults));
}

std::string SummaryLines(const Results& results, const Format& format) {
  const Tally& total = results.total;
  std::string stall = StrFormat("%.0f us", total.longest_stall_us);
  if (total.fault_stall_us > 0) {
    StrAppendFormat(&stall, "; %.0f us as a fault began", total.fault_stall_us);
  }
  return PairLines(results, format) + SenderLines(SendersNetwork(results)) +
         Line("Longest stall", stall) +
         (results.test.verify
              ? Line("Verified", StrCat(total.verified_bytes, " bytes"))
              : "");
}

}  // namespace mrc::perf
