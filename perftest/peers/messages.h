// What rank 0 and each other rank tell each other on their control connection:
// one line of JSON for each message.
//
// Both say Hello. Rank 0 sends a Plan, and the two swap Cards, several
// times on the udp and packet links. In each round
// they swap Ready at the start and again once their messages have completed,
// then an Outcome for the Tally of all. A last Ready says that the test has
// passed. Either may send Alive or a Failure at any time.

#ifndef MRC_PERFTEST_PEERS_MESSAGES_H_
#define MRC_PERFTEST_PEERS_MESSAGES_H_

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "measure/tally.h"
#include "parameters.h"
#include "peers/hello.h"
#include "rdma/card.h"
#include "rdma/network_state.h"

namespace mrc::perf {

struct Plan {
  Parameters test;
  bool crowded = false;  // See IsCrowded.
};

// From a rank, its own. From rank 0, those of its partners.
struct Cards {
  std::vector<Card> cards{};
  uint32_t least_mtu = 0;
  uint32_t most_mtu = 0;
  std::string link{};   // From a rank: see Device::link.
  bool raised = false;  // A flag. From rank 0, whether any rank has raised it.
};

struct Ready {};

// One rank's part in a round.
struct Outcome {
  Rank rank = 0;
  std::string device;
  Tally tally;
  std::vector<Flow> flows;
  NetworkState network;
};

struct Alive {};

struct Failure {
  std::string cause;
  bool interrupted = false;
};

// Follows the last message of a test that failed, if the group is to go on.
struct Resume {};

// Between the ranks of another program that is built from these parts.
struct Parcel {
  std::string text;
};

using Message = std::variant<Hello, Plan, Cards, Ready, Outcome, Tally, Alive,
                             Failure, Resume, Parcel>;

// The line holds no newline.
std::string Encode(const Message& message);
absl::StatusOr<Message> Decode(const std::string& line);

}  // namespace mrc::perf

#endif  // MRC_PERFTEST_PEERS_MESSAGES_H_
