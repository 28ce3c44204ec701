// A QP's attributes as the API has them, their limits, and what they mean to
// the transport.

#ifndef MRC_API_QP_ATTRIBUTES_H_
#define MRC_API_QP_ATTRIBUTES_H_

#include <optional>

#include "absl/status/statusor.h"
#include "api/qp_masks.h"
#include "device/device.h"
#include "message/service.h"
#include "mrc.h"
#include "transport/qp_config.h"

namespace mrc::api {

class QpAttributes {
 public:
  // The defaults, as in the RESET state.
  explicit QpAttributes(const Device& device);

  // These attributes after `change`, whose masks have been checked.
  absl::StatusOr<QpAttributes> With(const QpChange& change,
                                    const Device& device) const;

  const ibv_qp_attr& verbs() const { return verbs_; }
  const mrc_qp_attr& mrc() const { return mrc_; }
  message::Attributes ToMessageAttributes() const;
  ConnectConfig ToConnectConfig() const;
  SendConfig ToSendConfig() const;

 private:
  absl::Status CheckVerbsValues(const Device& device) const;
  absl::Status CheckMrcValues() const;
  absl::Status CheckAddress(const Device& device) const;
  std::optional<RetryPolicy> ToRetryPolicy() const;

  ibv_qp_attr verbs_{};
  mrc_qp_attr mrc_{};
  // The union of the masks so far.
  unsigned verbs_given_ = 0;
  unsigned mrc_given_ = 0;
};

// What ibv_access_flags let a peer do.
message::Rights RightsOf(unsigned access);

// EINVAL, unless it has a peer's GID and an index that the device has.
absl::Status CheckRoute(const ibv_global_route& route, const Device& device);

// EINVAL, naming the field and its range, unless the value is within it.
absl::Status CheckRange(const char* field, uint64_t value, uint64_t least,
                        uint64_t most);

}  // namespace mrc::api

#endif  // MRC_API_QP_ATTRIBUTES_H_
