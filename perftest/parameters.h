// What a test does. The client or rank 0 chooses, and the others follow.

#ifndef MRC_PERFTEST_PARAMETERS_H_
#define MRC_PERFTEST_PARAMETERS_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "base/time.h"
#include "traffic.h"

namespace mrc::perf {

struct Parameters {
  static constexpr int kNoTimeout = -1;

  // Names the flag that is out of bounds. All else here requires success.
  absl::Status Check() const;

  const char* TestName() const { return latency ? "write_lat" : "write_bw"; }
  std::vector<uint32_t> Sizes() const;
  uint64_t QpsToEachPartner() const { return threads * qps; }
  // What one thread may start in a second. 0 for no limit.
  double MessageRateLimit(uint32_t message_size) const;
  // When each fault begins, counted from opening the device.
  std::vector<Duration> FaultStarts() const;
  // Whether `failure` is a device's refusal of one of the faults. Check cannot
  // foresee that, as only the device knows which parts its fabric has.
  bool BlamesAFault(const absl::Status& failure) const;

  bool Immediates() const { return verify || with_immediate; }
  // The most messages that one QP has in flight.
  uint32_t Window(uint32_t message_size) const;
  // A QP's buffer is a ring of slots, one message in each. Only a verified
  // stream needs more than one.
  uint32_t Slots(uint32_t message_size) const;
  static uint64_t SlotBytes(uint32_t message_size);
  // For one QP and one direction, at any of the sizes.
  uint64_t RingBytes() const;
  // For one direction, at the rank that has the most QPs.
  uint64_t BufferBytes() const;

  bool latency = false;
  Traffic traffic{};
  uint64_t size = 0;
  bool all_sizes = false;
  uint64_t iterations = 0;  // For each QP, unless `seconds` is set.
  double seconds = 0;
  double margin = 0;
  bool endless = false;
  bool warm_up = false;
  uint64_t threads = 1;  // At each rank.
  uint64_t qps = 1;      // Of each thread, to each partner.
  uint64_t depth = 128;
  uint64_t post_list = 0;  // 0 for as many as there is room for.
  uint64_t signal_period = 1;
  uint64_t inline_size = 0;
  uint8_t traffic_class = 0;
  // A bit for each plane to leave out. It needs our extensions.
  uint16_t unused_planes = 0;
  bool with_immediate = false;
  bool verify = false;
  double rate_limit = 0;  // 0 for none.
  // In a unit of `rate_limit`, which is in messages a second if this is 0.
  double rate_unit_bytes = 1e9 / 8;
  int64_t timeout = kNoTimeout;  // 4.096 us x 2^n.
  std::string faults{};
};

}  // namespace mrc::perf

#endif  // MRC_PERFTEST_PARAMETERS_H_
