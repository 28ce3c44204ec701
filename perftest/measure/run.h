// One thread's part in a round. It spins on its CQ, which runs the transport on
// the calling thread.

#ifndef MRC_PERFTEST_MEASURE_RUN_H_
#define MRC_PERFTEST_MEASURE_RUN_H_

#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "measure/meter.h"
#include "measure/monitor.h"
#include "measure/payload.h"
#include "parameters.h"
#include "rdma/endpoint.h"

namespace mrc::perf {

// One size, measured once, at one rank.
struct Round {
  const Parameters& test;
  const uint32_t number;
  const uint32_t size;
  Endpoint& endpoint;
  Monitor& monitor;
};

struct Run {
  Run(const Round& round, uint32_t thread, Instant start);

  uint64_t MessagesPerQp() const {
    return test.seconds > 0 ? UINT64_MAX : test.iterations;
  }
  // `qp` counts over all partners, as the endpoint does.
  MessageId Outgoing(uint32_t qp, uint64_t number) const;
  MessageId Incoming(uint32_t qp, uint64_t number) const;
  // Gives a message the bytes that Verify expects.
  absl::Status Fill(uint32_t qp, uint64_t number, uint8_t* message);
  // Checks a message, and counts it.
  absl::Status Verify(uint32_t qp, uint64_t number, const uint8_t* message);
  // An error that names the sender on `qp`.
  absl::Status VerificationError(uint32_t qp, absl::string_view what) const;

  Tally Total() const;
  // To each partner that this rank sends to.
  std::vector<Flow> Flows() const;

  const Parameters& test;
  const uint32_t round;
  const uint32_t size;
  Endpoint& endpoint;
  Monitor& monitor;
  const uint32_t thread;
  const Instant start;
  const Instant deadline;  // No message is started after this.

  // The outcome, so far as the run got.
  Meter meter;
  // One for each partner, or none if there is only one.
  std::vector<Meter> partner_meters;
  uint64_t sent_messages = 0;
  uint64_t verified_bytes = 0;
  Latency latency{};

  std::vector<uint8_t> host_copy;  // Of a message on a GPU.
};

// On success each leaves no request outstanding and every receive posted.
absl::Status RunWriteBw(Run& run);
absl::Status RunWriteLat(Run& run);

}  // namespace mrc::perf

#endif  // MRC_PERFTEST_MEASURE_RUN_H_
