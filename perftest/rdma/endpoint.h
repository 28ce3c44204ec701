// One rank's buffers, CQs and QPs, through the public API alone. Each thread
// has a CQ, and -q QPs for each partner. QPs are numbered in the order of the
// partners, and dealt to the threads in turn, as our devices deal them to their
// engines. Once connected, threads may each use their own at the same time.

#ifndef MRC_PERFTEST_RDMA_ENDPOINT_H_
#define MRC_PERFTEST_RDMA_ENDPOINT_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "parameters.h"
#include "rdma/buffer.h"
#include "rdma/card.h"
#include "rdma/device.h"
#include "rdma/network_state.h"

namespace mrc::perf {

// A request's wr_id, which is all that a failed completion is sure to hold.
struct WorkId {
  enum class Kind : uint16_t { kMessage, kCredit, kReceive };

  uint32_t qp;
  Kind kind;
  // The messages that its completion stands for. 0 asks for no completion.
  uint16_t count = 1;
};

// A request and its source, to be chained and posted.
struct Write {
  void SetImmediate(uint32_t value);

  ibv_send_wr request;
  ibv_sge source;
};

class Endpoint {
 public:
  // The room on each send queue beyond -t.
  static constexpr uint32_t kMaxCreditWrites = 8;

  static absl::StatusOr<std::unique_ptr<Endpoint>> Create(
      const Device& device, const Parameters& test, Rank rank);

  // One for each partner.
  std::vector<Card> MakeCards() const;
  // Takes one from each partner, and our GID toward each. Also posts every
  // receive.
  absl::Status Connect(const std::vector<Card>& cards,
                       const std::vector<Gid>& sources, uint32_t mtu);

  // A Write of `size` bytes at `offset` in the QP's send ring, to the same
  // offset in the peer's receive ring.
  void Prepare(Write& write, WorkId id, uint64_t offset, uint32_t size) const;
  absl::Status Post(uint32_t qp, std::span<Write> writes);
  absl::Status PostReceives(uint32_t qp, uint32_t count);
  // Shrinks `completions` to those that came. Fails if one of them did.
  absl::Status Poll(uint32_t thread, std::span<ibv_wc>& completions);

  uint8_t* SendRing(uint32_t qp) const { return send_rings_ + qp * ring_; }
  uint8_t* ReceiveRing(uint32_t qp) const {
    return buffer_->data() + qp * ring_;
  }

  uint32_t qp_count() const { return static_cast<uint32_t>(qps_.size()); }
  uint32_t ThreadOf(uint32_t qp) const {
    return static_cast<uint32_t>(qp % test_.threads);
  }
  // An index of `partners`.
  uint32_t PartnerOf(uint32_t qp) const {
    return static_cast<uint32_t>(qp / test_.QpsToEachPartner());
  }

  const Buffer& buffer() const { return *buffer_; }
  // Whether our buffer, or after Connect any partner's, is on a GPU.
  bool any_on_gpu() const { return any_on_gpu_; }

  const Device& device() const { return device_; }
  Rank rank() const { return rank_; }
  const std::vector<Partner>& partners() const { return partners_; }
  // These two are known after Connect.
  const std::vector<ibv_gid>& partner_gids() const { return partner_gids_; }
  uint32_t mtu() const { return mtu_; }

  // What the device had counted before the test, and reports leave out.
  const NetworkState& baseline() const { return baseline_; }
  void SetBaseline(NetworkState baseline) { baseline_ = std::move(baseline); }

 private:
  struct Qp {
    Owned<mrc_qp> handle;
    uint32_t number = 0;
    uint32_t peer_key = 0;
    uint64_t peer_ring = 0;
  };

  Endpoint(const Device& device, const Parameters& test, Rank rank);
  absl::Status RegisterRings();
  absl::Status CreateHint();
  absl::Status CreateQps();
  absl::Status ConnectPartner(size_t partner, const Gid& source,
                              const Card& card);
  absl::Status CompletionError(const ibv_wc& completion) const;

  const Device& device_;
  const Library& library_;
  const Parameters test_;
  const Rank rank_;
  const std::vector<Partner> partners_;
  const uint64_t ring_;
  const uint32_t first_psn_;
  // For the most immediates and credits that can be on their way to one QP.
  uint32_t receives_ = 0;
  uint32_t mtu_ = 0;
  bool any_on_gpu_ = false;
  std::vector<ibv_gid> partner_gids_;
  NetworkState baseline_;

  std::optional<Buffer> buffer_;
  uint8_t* send_rings_ = nullptr;
  std::vector<Owned<mrc_cq>> cqs_;
  Owned<mrc_qp_hint> hint_;
  std::vector<Qp> qps_;
};

}  // namespace mrc::perf

#endif  // MRC_PERFTEST_RDMA_ENDPOINT_H_
