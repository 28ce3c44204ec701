#include "api/statistics.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <span>
#include <string>
#include <vector>

#include "base/format.h"

namespace mrc::api {
namespace {

std::string StatisticsAsText(const Device& device,
                             std::span<const PathReport> planes) {
  std::string text =
      Format("MRC statistics of %s at %s, process %d\n", device.config().name,
             device.info().address.ToString(), getpid());
  for (const NamedCounter& counter : device.Counters()) {
    if (counter.value == 0) continue;
    text += Format("  %-26s %14d\n", counter.name, counter.value);
  }
  text += Format("  %-7s %14s %18s %10s %8s\n", "", "packets sent",
                 "bytes sent", "lost", "retired");
  for (const PathReport& plane : planes) {
    text += Format("  plane%-2d %14d %18d %10d %8d\n", plane.plane.index(),
                   plane.packets, plane.bytes, plane.lost, plane.retirements);
  }
  return text;
}

// No name of a device or a counter has a character that JSON escapes.
std::string StatisticsAsJson(const Device& device,
                             std::span<const PathReport> planes) {
  std::string text =
      Format(R"({"device":"%s","address":"%s","pid":%d,"counters":{)",
             device.config().name, device.info().address.ToString(), getpid());
  const char* comma = "";
  for (const NamedCounter& counter : device.Counters()) {
    text += Format(R"(%s"%s":%d)", comma, counter.name, counter.value);
    comma = ",";
  }
  text += R"(},"planes":[)";
  comma = "";
  for (const PathReport& plane : planes) {
    text += Format(
        R"(%s{"tx_packets":%d,"tx_bytes":%d,"lost_packets":%d,"retirements":%d})",
        comma, plane.packets, plane.bytes, plane.lost, plane.retirements);
    comma = ",";
  }
  return text + "]}\n";
}

}  // namespace

bool PrintStatistics(const Device& device, StatisticsFormat format) {
  const std::vector<PathReport> planes = device.PlaneTraffic();
  // A QP that only takes datagrams has no peer.
  const auto has_received = [](const NamedCounter& counter) {
    return absl::string_view(counter.name) == "packets_received" &&
           counter.value != 0;
  };
  if (planes.empty() && std::ranges::none_of(device.Counters(), has_received))
    return false;
  const std::string text = format == StatisticsFormat::kJson
                               ? StatisticsAsJson(device, planes)
                               : StatisticsAsText(device, planes);
  // The program's own last words come first.
  std::fflush(stdout);
  std::fputs(text.c_str(), stderr);
  return true;
}

}  // namespace mrc::api
