#include "ctl/map/map_json.h"

#include <nlohmann/json.hpp>

namespace mrc::ctl {
namespace {

constexpr std::pair<const char*, uint64_t LoopCounts::*> kLinkCounts[] = {
    {"sent", &LoopCounts::sent},
    {"lost", &LoopCounts::lost},
    {"corrupt", &LoopCounts::corrupt},
    {"lost_in_outages", &LoopCounts::lost_in_outages},
    {"full_sent", &LoopCounts::full_sent},
    {"full_lost", &LoopCounts::full_lost},
    {"longest_outage", &LoopCounts::longest_outage},
    {"recoveries", &LoopCounts::recoveries}};

Cell Unless(int64_t value, int64_t none) {
  return value == none ? Cell() : Cell(value);
}

class LinkReader {
 public:
  explicit LinkReader(const nlohmann::ordered_json& link) : link_(link) {}

  // Null stands for `none`, where there is one.
  int64_t Number(const char* key, uint64_t most,
                 std::optional<int64_t> none = {}) {
    const auto found = link_.find(key);
    if (found != link_.end() && found->is_null() && none) return *none;
    if (found != link_.end() && found->is_number_unsigned() &&
        found->get<uint64_t>() <= most)
      return found->get<int64_t>();
    wrong = key;
    return 0;
  }
  bool Truth(const char* key) {
    const auto found = link_.find(key);
    if (found != link_.end() && found->is_boolean()) return found->get<bool>();
    wrong = key;
    return false;
  }

  const char* wrong = nullptr;

 private:
  const nlohmann::ordered_json& link_;
};

bool AddsUp(const LoopCounts& counts) {
  return counts.lost + counts.corrupt <= counts.sent &&
         counts.full_lost <= counts.full_sent &&
         counts.lost_in_outages + counts.full_lost <= counts.lost &&
         counts.lost - counts.full_lost <= counts.sent - counts.full_sent &&
         counts.lost_in_outages + counts.full_sent <= counts.sent;
}

Row RowOf(const Loop& loop, const LoopCounts& counts) {
  Row row = {{"link", loop.LinkName()},
             {"host", int64_t{loop.host}},
             {"plane", int64_t{loop.plane}},
             {"t0", int64_t{loop.t0}},
             {"t1", Unless(loop.t1, Loop::kNoT1)}};
  for (const auto& [key, field] : kLinkCounts)
    row.emplace_back(key, counts.*field);
  row.insert(row.end(), {{"least_rtt_ns", Unless(counts.least_rtt.count(),
                                                 Duration::max().count())},
                         {"down", counts.down},
                         {"no_carrier", counts.no_carrier},
                         {"leads_to_plane", Unless(counts.leads_to_plane,
                                                   LoopCounts::kNoPlane)}});
  return row;
}

}  // namespace

Row RowOf(const Finding& finding) {
  return {{"target", finding.target},
          {"kind", finding.kind},
          {"detail", finding.detail},
          {"or", finding.alternatives}};
}

Table LinksOf(const Survey& survey) {
  Table links{.name = "links", .json_only = true};
  for (const auto& [loop, counts] : survey)
    links.rows.push_back(RowOf(loop, counts));
  return links;
}

std::string ToJson(const Survey& survey) { return JsonOf({LinksOf(survey)}); }

absl::StatusOr<Survey> FromJson(const std::string& text) {
  const auto json = nlohmann::ordered_json::parse(text, nullptr, false);
  const auto links = json.find("links");
  if (links == json.end() || !links->is_array()) {
    return Error(EINVAL,
                 "expected what one `mrc_ctl map --json` prints, with its list "
                 "of links");
  }
  constexpr uint64_t kMostCount = uint64_t{1} << 52;
  constexpr uint64_t kMostIndex = fabric::Usid::kMaxIndex;
  Survey survey;
  for (const auto& link : *links) {
    LinkReader reader(link);
    const Loop loop{
        static_cast<int>(reader.Number("host", INT32_MAX)),
        static_cast<int>(reader.Number("plane", kMaxPlanes - 1)),
        static_cast<int>(reader.Number("t1", kMostIndex, Loop::kNoT1)),
        static_cast<int>(reader.Number("t0", kMostIndex))};
    LoopCounts counts;
    for (const auto& [key, field] : kLinkCounts)
      counts.*field = reader.Number(key, kMostCount);
    counts.least_rtt = Duration(
        reader.Number("least_rtt_ns", kMostCount, Duration::max().count()));
    counts.down = reader.Truth("down");
    counts.no_carrier = reader.Truth("no_carrier");
    counts.leads_to_plane = static_cast<int>(
        reader.Number("leads_to_plane", kMaxPlanes - 1, LoopCounts::kNoPlane));
    if (reader.wrong != nullptr)
      return Error(EINVAL, "a link's \"", reader.wrong,
                   "\" is missing or wrong");
    if (!AddsUp(counts))
      return Error(EINVAL, "the counts of ", loop.LinkName(), " do not add up");
    survey[loop] += counts;
  }
  return survey;
}

}  // namespace mrc::ctl
