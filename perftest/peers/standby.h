// A QP that can carry a control connection's bytes. TCP keeps to one plane, and
// that may be the one that fails.

#ifndef MRC_PERFTEST_PEERS_STANDBY_H_
#define MRC_PERFTEST_PEERS_STANDBY_H_

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "rdma/card.h"
#include "rdma/side_qps.h"

namespace mrc::perf {

// It carries one piece at a time each way, in a Write with Immediate. An empty
// one says that the piece has been taken.
class Standby {
 public:
  struct Piece {
    uint64_t offset;  // In the connection's stream.
    absl::string_view bytes;
  };

  static absl::StatusOr<std::unique_ptr<Standby>> Create(const Device& device);

  // Without its ranks.
  Card MakeCard(const Gid& own) const;
  absl::Status Connect(const Parameters& test, const Gid& own,
                       const Card& peer);

  void Poll();
  bool failed() const { return failed_; }
  // Whether all that it has sent has arrived.
  bool idle() const { return posted_ == 0; }

  // Sends the start of it, unless the last piece has yet to be taken.
  void Offer(Piece piece);
  // The offset up to which the peer has taken the stream.
  uint64_t delivered() const { return delivered_; }

  // It lasts until Take.
  std::optional<Piece> Peek() const;
  void Take();

 private:
  struct Slot {
    uint64_t offset_be;
    std::array<char, 8 << 10> bytes;
  };
  struct Slots {
    Slot in;
    Slot out;
  };

  explicit Standby(SideQps qps) : qps_(std::move(qps)) {}
  void Post(uint32_t size);

  Slots slots_{};
  Owned<ibv_mr> region_;
  SideQps qps_;
  uint64_t peer_slot_ = 0;
  uint32_t peer_key_ = 0;
  bool failed_ = false;
  int posted_ = 0;
  uint64_t offered_ = 0;
  uint64_t delivered_ = 0;
  uint32_t arrived_size_ = 0;
};

}  // namespace mrc::perf

#endif  // MRC_PERFTEST_PEERS_STANDBY_H_
