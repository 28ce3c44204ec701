// MRC_PCAP: records frames in an Ethernet pcap file.

#ifndef MRC_LINK_CAPTURE_H_
#define MRC_LINK_CAPTURE_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/log.h"
#include "link/link_decorator.h"
#include "os/descriptor.h"

namespace mrc {

// Thread-safe. Nothing is buffered, so the file is whole however the process
// ends.
class CaptureFile {
 public:
  // Starts the file afresh, unless another device is writing to it: then the
  // two share it.
  static absl::StatusOr<std::unique_ptr<CaptureFile>> Open(
      const std::string& path, const Clock& clock, const Logger& logger);

  Duration SinceUnixEpoch(Instant instant) const {
    return instant.time_since_epoch() + clock_offset_;
  }
  // After a failure, which is logged, it writes no more.
  void Append(std::span<const uint8_t> records);

 private:
  CaptureFile() = default;

  Descriptor file_;
  Duration clock_offset_{};
  Logger logger_;
  std::atomic<bool> failed_ = false;
};

// Records what passes in either direction, with one write for each batch.
class CaptureLink final : public LinkDecorator {
 public:
  // The arguments must outlive the link.
  CaptureLink(Link& inner, CaptureFile& file);

  void Send(std::span<wire::TxFrame> frames, Instant now) override;
  size_t Receive(std::span<wire::RxFrame> frames, Instant now) override;

 private:
  // Returns where the frame's bytes go.
  uint8_t* AddRecord(size_t size, Instant now);
  void Flush();

  CaptureFile& file_;
  std::vector<uint8_t> records_;
};

}  // namespace mrc

#endif  // MRC_LINK_CAPTURE_H_
