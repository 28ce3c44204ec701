// The ibv_wr_* calls, which build a batch of requests piece by piece.

#ifndef MRC_VERBS_REQUEST_BUILDER_H_
#define MRC_VERBS_REQUEST_BUILDER_H_

#include <infiniband/verbs.h>

#include <cstdint>
#include <mutex>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "api/qp_base.h"

namespace mrc::verbs {

class VerbsQp;

class RequestBuilder {
 public:
  // Points the calls of a VerbsQp at its builder.
  static void Install(ibv_qp_ex& qp);

  // Other threads wait from Start until End.
  void Start();
  void End() { mutex_.unlock(); }
  // Posts all of the batch, or none of it.
  absl::Status Post(const VerbsQp& qp);

  // These cannot report a failure, so Post does.
  ibv_send_wr& Add(const ibv_qp_ex& qp, ibv_wr_opcode opcode);
  void SetAddress(ibv_ah* handle, uint32_t qpn, uint32_t qkey);
  void SetSges(std::span<const ibv_sge> sges);
  void SetInline(std::span<const ibv_data_buf> buffers);

 private:
  enum class Fault : uint8_t { kNone, kNoRequest, kNoMemory };
  struct Request {
    ibv_send_wr wr{};
    std::vector<ibv_sge> sges;
    std::vector<uint8_t> inline_data;
  };

  template <typename Step>
  void ChangeLast(const Step& step);

  std::mutex mutex_;
  // Only the first `count_` are of this batch. The rest keep their storage.
  std::vector<Request> requests_;
  size_t count_ = 0;
  ibv_send_wr lost_{};  // Stands in for one that had no memory.
  Fault fault_ = Fault::kNone;
};

}  // namespace mrc::verbs

#endif  // MRC_VERBS_REQUEST_BUILDER_H_
