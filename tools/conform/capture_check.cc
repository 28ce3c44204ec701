#include "capture_check.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>

#include "absl/strings/str_format.h"
#include "base/error.h"
#include "capture_file.h"
#include "requirements.h"

namespace mrc::conform {
namespace {

constexpr uint64_t kFramesPerProgress = 1 << 18;

void AppendFlows(const std::vector<Flow>& flows, std::string& text) {
  std::string headings;
  std::vector<std::string> rows(flows.size());
  for (const FlowColumn& column : kFlowColumns) {
    size_t width = std::strlen(column.heading);
    for (const Flow& flow : flows) {
      width = std::max(width, absl::StrCat(flow.*column.value).size());
    }
    absl::StrAppendFormat(&headings, "%*s  ", width, column.heading);
    for (size_t i = 0; i < flows.size(); ++i) {
      absl::StrAppendFormat(&rows[i], "%*d  ", width, flows[i].*column.value);
    }
  }
  absl::StrAppend(&text, "\n", headings, "flow\n");
  for (size_t i = 0; i < flows.size(); ++i) {
    absl::StrAppendFormat(
        &text, "%s%s > %s QP %#x\n", rows[i], flows[i].source.ToString(),
        flows[i].destination.ToString(), flows[i].qpn.value());
  }
}

void AppendRules(const Findings& findings, std::string& text) {
  absl::StrAppend(&text, "\nrule         checked    broken\n");
  for (size_t i = 0; i < kRuleIds.size(); ++i) {
    const Findings::Tally& tally = findings[static_cast<Rule>(i)];
    absl::StrAppendFormat(&text, "%-10s%10d%10d  %s\n", kRuleIds[i],
                          tally.checked, tally.broken,
                          RequirementOf(kRuleIds[i]).text);
    for (const Mismatch& example : tally.examples) {
      absl::StrAppend(&text, "    ", example.ToString(), "\n");
    }
  }
}

}  // namespace

absl::StatusOr<CheckReport> CheckCapture(const std::string& path,
                                         std::optional<uint16_t> udp_port,
                                         size_t history) {
  CheckReport report;
  FlowTracker tracker(history);
  std::optional<uint16_t> other_port;
  const bool terminal = isatty(STDERR_FILENO) != 0;
  const auto unread = ReadCapture(path, [&](const CapturedFrame& frame) {
    if (++report.frames % kFramesPerProgress == 0 && terminal) {
      absl::FPrintF(stderr, "%d frames\r", report.frames);
    }
    const auto packet = Decode(frame.bytes, frame.wire_size, frame.layer);
    if (!packet) return;
    if (packet->dest_port != udp_port.value_or(wire::kMrcUdpPort) &&
        packet->dest_port != udp_port.value_or(wire::kRoceUdpPort)) {
      other_port = packet->dest_port;
      return;
    }
    ++report.packets;
    report.cut_off += frame.bytes.size() < frame.wire_size ? 1 : 0;
    report.findings.SetFrame(report.frames);
    if (CheckPacket(*packet, report.findings)) {
      tracker.Add(*packet, report.findings);
    }
  });
  if (terminal) absl::FPrintF(stderr, "\033[K");
  if (!unread.ok()) return unread.status();
  if (report.packets == 0) {
    return Error(ENODATA, "none of the ", report.frames, " frames of ", path,
                 " is MRC; ",
                 !unread->empty() ? *unread
                 : other_port
                     ? absl::StrCat("try --udp-port ", *other_port)
                     : "check the interface, and capture at least 200 bytes "
                       "of each frame");
  }
  report.unread = *unread;
  report.flows = tracker.flows();
  report.uncounted = tracker.uncounted();
  return report;
}

std::string ToText(const CheckReport& report) {
  std::string text = absl::StrCat(report.frames, " frames, of which ",
                                  report.packets, " are MRC\n");
  if (report.cut_off != 0) {
    absl::StrAppend(&text, "The capture cut ", report.cut_off,
                    " short, so their ICRCs are not checked\n");
  }
  if (report.uncounted != 0) {
    absl::StrAppend(&text, "There are too many QPs or EVs: the table omits ",
                    report.uncounted, " packets\n");
  }
  if (!report.unread.empty()) {
    absl::StrAppend(&text, "The rest is unreadable: ", report.unread, "\n");
  }
  if (!report.flows.empty()) AppendFlows(report.flows, text);
  AppendRules(report.findings, text);
  return text;
}

}  // namespace mrc::conform
