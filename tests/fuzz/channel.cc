// mrc_perf's control channel, and what is done with each message. An input is
// the size of the pieces in which bytes arrive, then the bytes.

#include "peers/channel.h"

#include <sys/socket.h>

#include <nlohmann/json.hpp>
#include <string>

#include "absl/strings/str_split.h"
#include "fuzz/choices.h"
#include "measure/pacer.h"
#include "report/json_report.h"
#include "report/summary.h"

namespace mrc::fuzz {
namespace {

using nlohmann::json;

// Every number of `kept` is the one that was `sent`.
bool KeepsNumbers(const json& sent, const json& kept) {
  if (kept.is_number_float()) return sent.get<double>() == kept.get<double>();
  if (kept.is_number()) return sent.dump() == kept.dump();
  if (!kept.is_structured()) return true;
  size_t index = 0;
  for (auto item = kept.begin(); item != kept.end(); ++item, ++index) {
    if (kept.is_object() && !sent.contains(item.key())) continue;
    if (!KeepsNumbers(kept.is_array() ? sent.at(index) : sent.at(item.key()),
                      *item)) {
      return false;
    }
  }
  return true;
}

void Use(const auto& /*message*/) {}

void Use(const perf::Plan& plan) {
  const perf::Parameters& test = plan.test;
  if (const absl::Status status = test.Check(); !status.ok()) {
    return MRC_REQUIRE(status.message().size() > 10);
  }
  MRC_REQUIRE(test.BufferBytes() <= uint64_t{4} << 30);
  for (const uint32_t size : test.Sizes()) {
    MRC_REQUIRE(test.Window(size) >= 1 && test.Window(size) <= test.depth);
    MRC_REQUIRE(size != 0 &&
                uint64_t{size} * test.Slots(size) <= test.RingBytes());
    perf::Pacer pacer(test.MessageRateLimit(size), 1, {});
    MRC_REQUIRE(pacer.Allowance(Instant(1s)) != 0 ||
                test.MessageRateLimit(size) < 1);
  }
  MRC_REQUIRE(perf::FromSeconds(test.seconds) >=
              perf::FromSeconds(test.margin));
  for (const Duration start : test.FaultStarts()) MRC_REQUIRE(start >= 0ns);
  if (test.traffic.ranks <= 256) {
    const size_t partners = test.traffic.PartnersOf(0).size();
    MRC_REQUIRE(partners >= 1 && partners <= test.traffic.MostPartners());
  }
}

// A peer's figures cannot change the shape of the report.
void Use(const perf::Outcome& outcome) {
  perf::Results results;
  results.role = perf::Role::kRank;
  results.test.latency = outcome.rank % 2 != 0;
  results.ranks = {{"a"}, {"b", outcome.device, outcome.network}};
  results.network.Add(outcome.network);
  perf::Row row{.size = 4096};
  row.tally.Add(outcome.tally);
  for (const perf::Flow& flow : outcome.flows) {
    row.tally.Add(flow.tally);
    if (flow.from < 2 && flow.to < 2) row.flows.push_back(flow);
  }
  results.AddRow(row);
  MRC_REQUIRE(SummaryLines(results, {}).back() == '\n');
  const json report = json::parse(JsonReport(results, {}));
  MRC_REQUIRE(report.at("mrc").at("planes").is_array());
  MRC_REQUIRE(report.at("mrc").at("intervals").is_array());
}

void CheckLine(const std::string& line) {
  const absl::StatusOr<perf::Message> message = perf::Decode(line);
  if (!message.ok()) return MRC_REQUIRE(message.status().message().size() > 10);
  const std::string ours = Encode(*message);
  MRC_REQUIRE(ours.find('\n') == std::string::npos);
  MRC_REQUIRE(KeepsNumbers(json::parse(line), json::parse(ours)));
  const absl::StatusOr<perf::Message> again = perf::Decode(ours);
  MRC_REQUIRE(again.ok() && Encode(*again) == ours);
  std::visit([](const auto& body) { Use(body); }, *message);
}

template <typename... Kinds>
std::string TakeAll(perf::Channel& channel, const std::variant<Kinds...>&) {
  std::string lines;
  const auto take = [&]<typename Kind>(const Kind&) {
    while (channel.Has<Kind>()) lines += perf::Encode(channel.Take<Kind>());
  };
  (take(Kinds{}), ...);
  return lines;
}

// All that a channel makes of the bytes, when a peer sends them and leaves.
std::string Hear(Input bytes, size_t piece) {
  auto ends = connect::Socket::Pair();
  MRC_REQUIRE(ends.ok());
  perf::Channel channel(std::move(ends->first));
  for (size_t at = 0; at < bytes.size() && !channel.closed(); at += piece) {
    const size_t size = std::min(piece, bytes.size() - at);
    MRC_REQUIRE(send(ends->second.fd(), &bytes[at], size, 0) ==
                static_cast<ssize_t>(size));
    channel.Read();
  }
  shutdown(ends->second.fd(), SHUT_WR);
  channel.KeepAlive(1s, 2s);
  channel.Read();
  MRC_REQUIRE(channel.closed() && channel.status().message().size() > 10);

  const std::string messages = TakeAll(channel, perf::Message());
  MRC_REQUIRE(messages.empty() || channel.hello());
  return channel.status().ToString() + messages +
         (channel.hello() ? perf::Encode(*channel.hello()) : "");
}

void FuzzChannel(Input input) {
  Choices choices(input);
  const size_t piece = 7 + choices.Byte();
  MRC_REQUIRE(Hear(choices.rest(), piece) == Hear(choices.rest(), 4096));
  for (const absl::string_view line :
       absl::StrSplit(choices.rest_as_text(), '\n')) {
    CheckLine(std::string(line));
  }
}

std::vector<Bytes> ChannelSeeds() {
  const perf::Tally tally{.messages = 5, .seconds = 0.5};
  perf::Parameters test{.size = 4096, .iterations = 5, .verify = true};
  test.rate_limit = 1e20;
  test.faults = "all:loss=1%@1s";
  perf::Card card;
  card.qpns = {65536, 65537};
  const std::string hello = perf::Encode(perf::Hello{.cpus = {0, 1}}) + '\n';
  const perf::Message messages[] = {
      perf::Plan{test},
      perf::Plan{{.latency = true, .size = 1, .iterations = 1, .seconds = 2}},
      perf::Cards{{card}, 1024, 4096, "local"},
      perf::Ready{},
      perf::Outcome{1,
                    "mrc0",
                    tally,
                    {{0, 1, tally}},
                    {true, {{"plane", 7}}, {{0, 1, 4096}}}},
      tally,
      perf::Alive{},
      perf::Failure{"a cause"},
      perf::Resume{},
      perf::Parcel{"caf\u00e9\n"}};
  std::vector<Bytes> seeds;
  for (const perf::Message& message : messages) {
    for (const std::string& start : {"p" + hello, std::string("p")}) {
      const std::string text = start + Encode(message) + '\n';
      seeds.emplace_back(text.begin(), text.end());
    }
  }
  return seeds;
}

}  // namespace

const Target kChannelTarget = {"channel", FuzzChannel, ChannelSeeds, 2000};

}  // namespace mrc::fuzz
