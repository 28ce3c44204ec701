// What the parts of a channel share: the QP whose Writes carry its messages.

#ifndef MRC_MESSAGE_CARRIER_H_
#define MRC_MESSAGE_CARRIER_H_

#include "message/windows.h"
#include "transport/qp.h"

namespace mrc::message {

struct Carrier {
  Windows::User user() const {
    return {context.regions, queues.domain, qp.qpn()};
  }
  bool failed() const { return qp.state() == QpState::kError; }
  void Fail(const char* cause, std::optional<QpEvent> event = {}) const {
    if (failed()) return;
    qp.Fail(cause, event);
    context.logger.Log(LogLevel::kError, qp.error());
  }
  // Sends a copy of `bytes`. `write` has the rest of the request.
  void SendInline(Type type, std::span<const uint8_t> bytes,
                  SendRequest write) const {
    const Sge source{reinterpret_cast<uintptr_t>(bytes.data()),
                     static_cast<uint32_t>(bytes.size())};
    write.source = {&source, 1};
    write.rkey = KeyOf(type);
    write.inline_data = true;
    qp.Enqueue(write);
  }

  Qp& qp;
  TransportContext& context;
  const QueueConfig queues;  // As the program sees them.
  const Setup setup;
  const Attributes& attributes;
};

}  // namespace mrc::message

#endif  // MRC_MESSAGE_CARRIER_H_
