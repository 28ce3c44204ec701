// Finds, for each partner, a pair of GIDs between which packets pass.

#ifndef MRC_PERFTEST_SURVEY_H_
#define MRC_PERFTEST_SURVEY_H_

#include <vector>

#include "absl/status/statusor.h"
#include "parameters.h"
#include "peers/group.h"
#include "rdma/card.h"
#include "rdma/device.h"

namespace mrc::perf {

struct GidPair {
  Gid own;
  Gid peer;
};

struct Survey {
  std::vector<GidPair> pairs;  // One for each card.
  bool sent_packets = false;   // Whether any rank has.
};

// `cards` are the partners'. The ends' first GIDs are kept if they work. Every
// rank must call it.
absl::StatusOr<Survey> SurveyGids(const Device& device, const Parameters& test,
                                  Group& group, const std::vector<Card>& cards);

}  // namespace mrc::perf

#endif  // MRC_PERFTEST_SURVEY_H_
