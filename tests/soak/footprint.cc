#include "soak/footprint.h"

#include <malloc.h>

#include <fstream>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "api/rig.h"

namespace mrc::test {
namespace {

constexpr std::pair<int64_t Footprint::*, const char*> kMeasures[] = {
    {&Footprint::heap_kib, "KiB of heap"},
    {&Footprint::resident_kib, "KiB resident"},
    {&Footprint::descriptors, "descriptors"},
    {&Footprint::shared_mappings, "shared mappings"},
    {&Footprint::threads, "threads"}};

int64_t ResidentKib() {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != "RssAnon:") continue;
  int64_t kib = 0;
  status >> kib;
  return kib;
}

int64_t CountSharedMappings() {
  std::ifstream maps("/proc/self/maps");
  int64_t count = 0;
  for (std::string line; std::getline(maps, line);) {
    if (absl::StrContains(line, " rw-s ")) ++count;
  }
  return count;
}

}  // namespace

Footprint Footprint::OfThisProcess() {
  // Free memory that the allocator keeps is not the library's.
  malloc_trim(0);
  const struct mallinfo2 heap = mallinfo2();
  const auto heap_kib = static_cast<int64_t>(heap.uordblks + heap.hblkhd) >> 10;
  return {.heap_kib = heap_kib,
          .resident_kib = heap_kib == 0 ? 0 : ResidentKib(),
          .descriptors = CountEntries("/proc/self/fd"),
          .shared_mappings = CountSharedMappings(),
          .threads = CountEntries("/proc/self/task")};
}

std::string Footprint::GrowthSince(const Footprint& first,
                                   const Footprint& allowance) const {
  std::string text;
  for (const auto& [measure, unit] : kMeasures) {
    const int64_t growth = this->*measure - first.*measure;
    if (growth > allowance.*measure) {
      absl::StrAppend(&text, text.empty() ? "" : ", ", growth, " ", unit);
    }
  }
  return text;
}

std::string Footprint::ToString() const {
  std::string text;
  for (const auto& [measure, unit] : kMeasures) {
    absl::StrAppend(&text, text.empty() ? "" : ", ", this->*measure, " ", unit);
  }
  return text;
}

}  // namespace mrc::test
