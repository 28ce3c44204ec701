#include "parameters.h"

#include <algorithm>
#include <cerrno>

#include "absl/strings/match.h"
#include "base/error.h"
#include "base/ids.h"
#include "fabric/fault.h"

namespace mrc::perf {
namespace {

constexpr uint64_t kMaxSize = uint64_t{1} << 31;
constexpr uint32_t kLastSweptSize = 1 << 23;
constexpr uint64_t kMaxIterations = uint64_t{1} << 48;
constexpr double kMaxSeconds = 366 * 24 * 3600;
constexpr uint64_t kMaxQps = 16384;
constexpr uint64_t kMaxDepth = 16384;
constexpr uint64_t kMaxInlineSize = 4096;
constexpr uint64_t kMaxRequests = uint64_t{1} << 21;
constexpr int kMaxTimeout = 22;
constexpr uint64_t kMaxBufferBytes = uint64_t{4} << 30;

// Over all QPs: enough to cover a round trip of a few milliseconds.
constexpr uint64_t kVerifiedBytesInFlight = 8 << 20;
constexpr uint64_t kMaxSlots = 256;
constexpr uint64_t kCacheLine = 64;

uint64_t MostQps(const Parameters& test) {
  return test.QpsToEachPartner() * test.traffic.MostPartners();
}

absl::Status CheckCounts(const Parameters& test) {
  const struct {
    const char* flag;
    uint64_t value;
    uint64_t least;
    uint64_t most;
  } bounds[] = {{"-s", test.size, 1, kMaxSize},
                {"-n", test.iterations, 1, kMaxIterations},
                {"--threads", test.threads, 1, kMaxEngines},
                {"-q", test.qps, 1, kMaxQps},
                {"-t", test.depth, 1, kMaxDepth},
                {"-l", test.post_list, 0, test.depth},
                {"-Q", test.signal_period, 1, kMaxDepth},
                {"-I", test.inline_size, 0, kMaxInlineSize}};
  for (const auto& bound : bounds) {
    if (bound.value < bound.least || bound.value > bound.most) {
      return Error(EINVAL, bound.flag, " is ", bound.value,
                   "; it must be from ", bound.least, " to ", bound.most);
    }
  }
  return absl::OkStatus();
}

absl::Status CheckTimes(const Parameters& test) {
  if (!(test.seconds >= 0 && test.seconds <= kMaxSeconds)) {
    return Error(EINVAL, "-D is ", test.seconds, "; it must be at most a year");
  }
  if (test.margin != 0 &&
      !(test.margin > 0 && 2 * test.margin < test.seconds)) {
    return Error(EINVAL, "-f is ", test.margin,
                 ", and is cut from both ends; give a -D of over twice that");
  }
  if (test.timeout < Parameters::kNoTimeout || test.timeout > kMaxTimeout) {
    return Error(EINVAL, "-u is ", test.timeout, "; it must be from 0 to ",
                 kMaxTimeout);
  }
  if (!(test.rate_limit >= 0 && test.rate_unit_bytes >= 0)) {
    return Error(EINVAL, "--rate_limit is negative");
  }
  return absl::OkStatus();
}

absl::Status CheckPingPong(const Parameters& test) {
  const struct {
    const char* flag;
    bool given;
  } streaming[] = {{"-b", test.traffic.bidirectional},
                   {"--threads", test.threads != 1},
                   {"-q", test.qps != 1},
                   {"-l", test.post_list > 1},
                   {"-Q", test.signal_period != 1},
                   {"--rate_limit", test.rate_limit != 0},
                   {"this --pattern", test.traffic.pattern != Pattern::kPairs}};
  for (const auto& [flag, given] : streaming) {
    if (!given) continue;
    return Error(EINVAL, flag,
                 " is for write_bw only: write_lat is a ping-pong on one QP");
  }
  return absl::OkStatus();
}

absl::Status CheckMemory(const Parameters& test) {
  const uint64_t qps = MostQps(test);
  if (qps > kMaxQps) {
    return Error(EINVAL, "a rank would have ", qps, " QPs, and the limit is ",
                 kMaxQps, "; lower -q or --threads, or start fewer ranks");
  }
  if (qps * test.depth > kMaxRequests) {
    return Error(EINVAL, "-q times -t, over all threads and partners, is ",
                 qps * test.depth, "; it must be at most ", kMaxRequests);
  }
  if (test.BufferBytes() > kMaxBufferBytes) {
    return Error(EINVAL, "the buffers would take ", test.BufferBytes() >> 20,
                 " MiB each way, and the limit is ", kMaxBufferBytes >> 20,
                 " MiB; lower -s or -q");
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Parameters::Check() const {
  absl::Status status = CheckCounts(*this);
  status.Update(CheckTimes(*this));
  status.Update(traffic.Check());
  if (latency) status.Update(CheckPingPong(*this));
  if (traffic.last_may_rest && !latency)
    status.Update(Error(EINVAL, "a rank may rest only in write_lat"));
  if (status.ok()) status = CheckMemory(*this);
  if (const auto parsed = fabric::ParseFaults(faults); !parsed.ok()) {
    status.Update(Error(EINVAL, "--fault: ", parsed.status().message()));
  }
  return status;
}

std::vector<uint32_t> Parameters::Sizes() const {
  if (!all_sizes) return {static_cast<uint32_t>(size)};
  std::vector<uint32_t> sizes;
  for (uint32_t bytes = 2; bytes <= kLastSweptSize; bytes *= 2) {
    sizes.push_back(bytes);
  }
  return sizes;
}

double Parameters::MessageRateLimit(uint32_t message_size) const {
  const double share = rate_limit / static_cast<double>(threads);
  return rate_unit_bytes == 0 ? share : share * rate_unit_bytes / message_size;
}

std::vector<Duration> Parameters::FaultStarts() const {
  std::vector<Duration> starts;
  const auto parsed = fabric::ParseFaults(faults);
  for (const fabric::Fault& fault : *parsed) starts.push_back(fault.start);
  return starts;
}

bool Parameters::BlamesAFault(const absl::Status& failure) const {
  const auto parsed = fabric::ParseFaults(faults);
  return std::ranges::any_of(*parsed, [&](const fabric::Fault& fault) {
    return absl::StrContains(failure.message(),
                             absl::StrCat("fault \"", fault.text, "\""));
  });
}

uint32_t Parameters::Window(uint32_t message_size) const {
  if (latency) return 1;
  return verify ? Slots(message_size) : static_cast<uint32_t>(depth);
}

uint32_t Parameters::Slots(uint32_t message_size) const {
  if (!verify || latency) return 1;
  const uint64_t fitting =
      kVerifiedBytesInFlight / (MostQps(*this) * SlotBytes(message_size));
  return static_cast<uint32_t>(
      std::min(depth, std::clamp<uint64_t>(fitting, 2, kMaxSlots)));
}

uint64_t Parameters::SlotBytes(uint32_t message_size) {
  return (message_size + kCacheLine - 1) / kCacheLine * kCacheLine;
}

uint64_t Parameters::RingBytes() const {
  uint64_t most = 0;
  for (const uint32_t bytes : Sizes()) {
    most = std::max(most, Slots(bytes) * SlotBytes(bytes));
  }
  return most;
}

uint64_t Parameters::BufferBytes() const {
  return MostQps(*this) * (RingBytes() + depth * inline_size);
}

}  // namespace mrc::perf
