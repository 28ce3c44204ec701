// `mrc_conform check`. An input is a few choices, then a capture file or a
// list of frames to make one of.

#include <pcap/dlt.h>

#include <algorithm>
#include <string>

#include "absl/strings/match.h"
#include "capture_check.h"
#include "fuzz/choices.h"
#include "fuzz/files.h"
#include "fuzz/sample_frames.h"
#include "json_report.h"
#include "wire/crc32.h"

namespace mrc::fuzz {
namespace {

using conform::CheckReport;
using conform::Rule;

// Little enough for flows to compete for it.
constexpr size_t kHistory = 64;
// Ends each frame of a list, so that a mutation can change a frame's length.
constexpr uint8_t kSeparator[] = {'-', 'M', 'R', 'C'};

void AppendWords(std::initializer_list<size_t> words, Bytes& file) {
  for (const size_t word : words) {
    file.resize(file.size() + 4);
    wire::Store32(&file[file.size() - 4], word);
  }
}

Bytes PcapOf(const std::vector<Bytes>& frames, size_t type, size_t most) {
  Bytes file;
  AppendWords({0xA1B2C3D4, 0x00020004, 0, 0, UINT16_MAX, type}, file);
  for (const Bytes& frame : frames) {
    const size_t kept = std::min(most, frame.size());
    AppendWords({0, 0, kept, frame.size()}, file);
    file.insert(file.end(), frame.data(), frame.data() + kept);
  }
  return file;
}

Bytes PcapngOf(const Bytes& frame) {
  Bytes file;
  AppendWords({0x0A0D0D0A, 28, 0x1A2B3C4D, 0x00010000, 0, 0, 28}, file);
  AppendWords({1, 20, DLT_EN10MB << 16, UINT16_MAX, 20}, file);
  const size_t size = 32 + (frame.size() + 3) / 4 * 4;
  AppendWords({6, size, 0, 0, 0, frame.size(), frame.size()}, file);
  file.insert(file.end(), frame.begin(), frame.end());
  file.resize(file.size() + (-frame.size() & 3));
  AppendWords({size}, file);
  return file;
}

absl::StatusOr<CheckReport> CheckFile(Input bytes) {
  const MemoryFile file(bytes);
  auto report = conform::CheckCapture(file.path(), std::nullopt, kHistory);
  if (!report.ok()) {
    MRC_REQUIRE(absl::StrContains(report.status().message(), file.path()));
    return report;
  }
  MRC_REQUIRE(report->packets != 0 && report->packets <= report->frames);
  MRC_REQUIRE(report->cut_off <= report->packets);
  uint64_t counted = 0;
  for (const conform::Flow& flow : report->flows) {
    counted += flow.packets + flow.sacks + flow.nacks + flow.acks + flow.naks;
    MRC_REQUIRE(flow.evs != 0 &&
                flow.evs + flow.busiest_ev_packets <= flow.packets + 1);
    MRC_REQUIRE(flow.retransmits + flow.duplicates + flow.reordered <=
                flow.packets);
  }
  MRC_REQUIRE(counted <= report->packets);
  for (size_t i = 0; i < conform::kRuleIds.size(); ++i) {
    const auto& tally = report->findings[static_cast<Rule>(i)];
    MRC_REQUIRE(tally.broken <= tally.checked);
    MRC_REQUIRE(tally.examples.empty() == (tally.broken == 0));
    for (const conform::Mismatch& example : tally.examples) {
      MRC_REQUIRE(example.frame >= 1 && example.frame <= report->frames);
      MRC_REQUIRE(example.expected != example.actual);
    }
  }
  // Reports are slow to write, so a few files that chance picks must do.
  if (wire::Crc32(0, bytes.data(), bytes.size()) % 128 == 0) {
    const std::string frames = std::to_string(report->frames);
    MRC_REQUIRE(absl::StartsWith(ToText(*report), frames + " frames"));
    MRC_REQUIRE(absl::StrContains(ToJson(report), "\"frames\": " + frames));
  }
  return report;
}

// The checker and the library read frames with separate code, and must agree.
void CompareWithLibrary(const Bytes& frame) {
  wire::Packet ours;
  const wire::ParseResult result = test::ParseBytes(frame, ours);
  const std::optional<conform::Decoded> theirs = conform::Decode(frame);
  if (result != wire::ParseResult::kOk) return;
  // The library goes by the code point, and ignores the outer length.
  if (ours.trim != wire::Trim::kNone) return;
  MRC_REQUIRE(theirs && theirs->source == ours.source &&
              theirs->bth.psn == ours.bth.psn);
  if (theirs->tunnel != wire::Tunnel::kNone) return;
  MRC_REQUIRE(theirs->icrc && theirs->icrc->carried == theirs->icrc->computed);
  MRC_REQUIRE(theirs->payload == ours.payload &&
              theirs->payload_size == ours.payload_size);
}

void FuzzCapture(Input input) {
  Choices choices(input);
  const int repair = choices.Below(4);
  if (repair == 3) return CheckFile(choices.rest()).IgnoreError();

  const size_t most = choices.OneIn(4) ? choices.Byte() : UINT16_MAX;
  const auto other_layer = conform::LinkLayer(choices.Below(4));
  std::vector<Bytes> frames;
  for (Input rest = choices.rest(); !rest.empty();) {
    const auto separator = std::search(
        rest.begin(), rest.end(), std::begin(kSeparator), std::end(kSeparator));
    Bytes& frame = frames.emplace_back(rest.begin(), separator);
    rest =
        rest.subspan(std::min(rest.size(), frame.size() + sizeof kSeparator));
    if (repair != 0) Seal(frame, repair == 2);
    CompareWithLibrary(frame);
    // libpcap's buffer would hide a read past the end from ASan.
    const Bytes part(frame.data(), frame.data() + std::min(most, frame.size()));
    if (const auto packet = Decode(part, frame.size(), other_layer)) {
      MRC_REQUIRE(packet->payload == nullptr ||
                  packet->payload + packet->payload_size <=
                      part.data() + part.size());
    }
  }
  const auto report = CheckFile(PcapOf(frames, DLT_EN10MB, most));
  MRC_REQUIRE(!report.ok() ||
              (report->frames == frames.size() && report->unread.empty()));
}

std::vector<Bytes> CaptureSeeds() {
  std::vector<Bytes> seeds;
  const auto add_file = [&](Bytes file) {
    file.insert(file.begin(), 3);
    seeds.push_back(file);
  };
  for (const test::Envelope& envelope : test::EveryEnvelope()) {
    std::vector<Bytes> frames = Conversation(envelope);
    Bytes& list = seeds.emplace_back(Bytes{1, 0, 0});
    for (const Bytes& frame : frames) {
      list.insert(list.end(), frame.begin(), frame.end());
      list.insert(list.end(), std::begin(kSeparator), std::end(kSeparator));
    }
    add_file(PcapngOf(frames[2]));
    add_file(PcapOf({frames[0], frames[3]}, DLT_EN10MB, 200));
    frames[2].insert(frames[2].begin(), 2, 0);
    add_file(PcapOf({frames[2]}, DLT_LINUX_SLL, 200));
  }
  return seeds;
}

}  // namespace

const Target kCaptureTarget = {"capture", FuzzCapture, CaptureSeeds, 5000};

}  // namespace mrc::fuzz
