// Fetches payloads, or their CRCs, from GPUs into a ring of pinned memory.

#ifndef MRC_GPU_READER_H_
#define MRC_GPU_READER_H_

#include <cstdint>
#include <deque>
#include <vector>

#include "gpu/pipeline.h"
#include "memory/late_reader.h"

namespace mrc::cuda {

// A ticket is a position in the ring, which never wraps.
class Reader final : public LateReader {
 public:
  static constexpr size_t kPinnedBytes = 16 << 20;
  // A result stays for at least this long, which allows 134 Gb/s.
  static constexpr Duration kLeastStay = 1ms;

  Reader(Pinned ring, const Logger& logger);

  Pipeline& pipeline() { return pipeline_; }

  std::optional<Ticket> Fetch(const Region& region, uint64_t address,
                              uint32_t size, uint32_t crc_stride) override;
  State StateOf(Ticket ticket) const override;
  const uint8_t* Bytes(Ticket ticket) const override { return At(ticket); }
  uint32_t Crc(Ticket ticket, uint32_t run) const override {
    return JobsAt(ticket)[run].crc;
  }
  void Poll(Instant now) override;
  Ticket Requested() const override { return head_; }
  Ticket Finished() const override { return finished_; }

 private:
  struct Request {
    uint32_t Runs() const { return (size + crc_stride - 1) / crc_stride; }
    // In the ring.
    Ticket End() const {
      return ticket + (crc_stride == 0 ? size : Runs() * sizeof(CrcJob));
    }

    const Memory* memory;
    DevicePtr address;
    uint32_t size;
    uint32_t crc_stride;
    Ticket ticket;
  };
  // Results that are evicted together.
  struct Generation {
    Ticket begin;
    Ticket end;
    Instant finished;
    bool ok;
  };

  uint8_t* At(Ticket ticket) const {
    return ring_.get() + ticket % kPinnedBytes;
  }
  CrcJob* JobsAt(Ticket ticket) const {
    return reinterpret_cast<CrcJob*>(At(ticket));
  }
  std::optional<Ticket> JoinLast(const Request& request);
  bool GrowTo(Ticket head);
  void OnFinished(const Pipeline::Outcome& outcome);
  size_t StartBatch(std::span<const Request> requests);

  const Pinned ring_;
  Pipeline pipeline_;
  Instant now_;
  // evicted_ <= finished_ <= head_.
  Ticket evicted_ = 0;
  Ticket finished_ = 0;
  Ticket head_ = 0;
  Ticket failed_below_ = 0;  // Nothing from here on has failed.
  std::vector<Request> waiting_;
  std::deque<Generation> generations_;
};

}  // namespace mrc::cuda

#endif  // MRC_GPU_READER_H_
