// What every rank does in a step. Rank 0 gives the orders, and gets the
// results.

#ifndef MRC_CTL_BURNIN_PARTICIPANT_H_
#define MRC_CTL_BURNIN_PARTICIPANT_H_

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "ctl/burnin/record.h"
#include "ctl/map/mapper.h"
#include "ctl/selection.h"
#include "peers/group.h"
#include "rdma/device.h"
#include "report/results.h"

namespace mrc::ctl::burnin {

// After an error the run is over, and the caller must tell the group.
class Participant {
 public:
  Participant(const Selection& selection, const perf::Library& library,
              perf::DeviceChoice choice, perf::Group& group)
      : selection_(selection),
        library_(library),
        choice_(std::move(choice)),
        group_(group) {}

  // At rank 0. Open comes first.
  absl::StatusOr<std::vector<Host>> Open();
  // A test that fails on the fabric is no error here, only in `results.status`.
  absl::Status RunTraffic(const perf::Parameters& test, perf::Results& results);
  absl::StatusOr<Survey> Probe(int rounds);
  void Dismiss(const absl::Status& verdict);

  // At the others: obeys until it is dismissed, and sets `verdict`.
  absl::Status Follow(absl::Status& verdict);

 private:
  absl::StatusOr<Host> OpenDevice();
  absl::Status TakePart(perf::Results& results);
  absl::StatusOr<Survey> ProbeOwnLinks(int rounds);
  absl::Status Obey(const std::string& order);

  const Selection& selection_;
  const perf::Library& library_;
  const perf::DeviceChoice choice_;
  perf::Group& group_;
  // Open for the whole run, since on the local link it is the host.
  std::unique_ptr<perf::Device> device_;
  std::optional<Mapper> mapper_;
};

}  // namespace mrc::ctl::burnin

#endif  // MRC_CTL_BURNIN_PARTICIPANT_H_
