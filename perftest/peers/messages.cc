#include "peers/messages.h"

#include <cerrno>
#include <nlohmann/json.hpp>
#include <type_traits>

#include "base/error.h"

namespace mrc::perf {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Hello, rank, ranks, job, patience, host,
                                   boot_id, cpus, program)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Traffic, pattern, ranks, bidirectional,
                                   reversed, last_may_rest)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Parameters, latency, traffic, size,
                                   all_sizes, iterations, seconds, margin,
                                   endless, warm_up, threads, qps, depth,
                                   post_list, signal_period, inline_size,
                                   traffic_class, with_immediate, verify,
                                   rate_limit, rate_unit_bytes, timeout, faults,
                                   unused_planes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Plan, test, crowded)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Card, from, to, gid, max_immediates, max_mpr,
                                   capabilities, first_psn, qpns, address, rkey,
                                   on_gpu)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Cards, cards, least_mtu, most_mtu, link)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Latency, min, max, median, mean, deviation,
                                   p99, p999)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Tally, messages, seconds, best_window_rate,
                                   worst_window_rate, longest_stall_us,
                                   fault_stall_us, sent_bytes, verified_bytes,
                                   latency)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Flow, from, to, tally)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PlaneState, state, tx_packets, tx_bytes,
                                   lost_packets, retirements)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(NetworkState, known, counters, planes, paths,
                                   paths_used, paths_usable)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Outcome, rank, device, tally, flows, network)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Failure, cause, interrupted)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Parcel, text)

template <typename Empty, typename = std::enable_if_t<std::is_empty_v<Empty>>>
void to_json(nlohmann::json&, const Empty&) {}
template <typename Empty, typename = std::enable_if_t<std::is_empty_v<Empty>>>
void from_json(const nlohmann::json&, Empty&) {}

namespace {

using nlohmann::json;

// Raise it when a message, or the payload, changes.
constexpr int kProtocol = 4;

absl::Status Foreign() {
  return Error(EPROTO, "the peer is another program or version; run ",
               MRC_VERSION, " at both ends, and check -p");
}

template <size_t kKind = 0>
absl::StatusOr<Message> DecodeBody(size_t kind, const json& body) {
  if constexpr (kKind == std::variant_size_v<Message>) {
    return Foreign();
  } else {
    if (kind != kKind) return DecodeBody<kKind + 1>(kind, body);
    return Message(body.get<std::variant_alternative_t<kKind, Message>>());
  }
}

}  // namespace

std::string Encode(const Message& message) {
  json line = {{"mrc_perf", kProtocol}, {"kind", message.index()}};
  std::visit([&](const auto& body) { line["body"] = body; }, message);
  return line.dump(-1, ' ', false, json::error_handler_t::replace);
}

absl::StatusOr<Message> Decode(const std::string& line) {
  try {
    const json parsed = json::parse(line);
    if (parsed.at("mrc_perf") != kProtocol) return Foreign();
    return DecodeBody(parsed.at("kind").get<size_t>(), parsed.at("body"));
  } catch (const json::exception&) {
    return Foreign();
  }
}

}  // namespace mrc::perf
