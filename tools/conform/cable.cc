#include "cable.h"

#include <algorithm>
#include <array>

#include "engine/link.h"

namespace mrc::conform {
namespace {

// So that a flood cannot keep a test from its time limit.
constexpr size_t kMostAtOnce = 4096;

wire::TxFrame Sealed(const Bytes& bytes) {
  const Decoded packet = Decode(bytes).value();
  wire::TxFrame frame;
  frame.kind = wire::PayloadKind::kSealed;
  frame.ip_offset = static_cast<uint8_t>(packet.ip_offset);
  frame.bth_offset = static_cast<uint8_t>(packet.bth_offset);
  frame.header_size = frame.bth_offset + wire::Bth::kSize;
  std::copy_n(bytes.data(), frame.header_size, frame.header);
  frame.payload = bytes.data() + frame.header_size;
  frame.payload_size = static_cast<uint32_t>(bytes.size() - frame.header_size);
  return frame;
}

class LinkCable final : public Cable {
 public:
  explicit LinkCable(Link& link) : link_(link) {}

  void Send(const std::vector<Bytes>& frames) override {
    std::vector<wire::TxFrame> batch;
    for (const Bytes& frame : frames) {
      batch.push_back(Sealed(frame));
      if (batch.size() == kMaxBatch || &frame == &frames.back()) {
        link_.Poll(Now());
        link_.Send(batch, Now());
        batch.clear();
      }
    }
  }

  std::vector<Received> Receive(Instant until) override {
    std::vector<Received> received;
    for (;;) {
      const Instant now = Now();
      const Instant next_event = link_.Poll(now).next_event;
      while (received.size() < kMostAtOnce && TakeBatch(received)) {
      }
      if (!received.empty() || now >= until) return received;
      const Instant wake = std::clamp(next_event, now, until);
      if (link_.PrepareWait()) link_.Wait(wake - now);
    }
  }

 private:
  bool TakeBatch(std::vector<Received>& received) {
    std::array<wire::RxFrame, kMaxBatch> batch;
    const size_t count = link_.Receive(batch, Now());
    if (count == 0) return false;
    for (const wire::RxFrame& frame : std::span(batch).first(count)) {
      received.push_back({{frame.data, frame.data + frame.size}, frame.plane});
    }
    link_.Release();
    return true;
  }

  Link& link_;
};

}  // namespace

std::unique_ptr<Cable> CableOn(Link& link) {
  return std::make_unique<LinkCable>(link);
}

}  // namespace mrc::conform
