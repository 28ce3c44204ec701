// What a program gives to a QP, and what it gets back.

#ifndef MRC_TRANSPORT_WORK_H_
#define MRC_TRANSPORT_WORK_H_

#include <cstdint>
#include <span>

#include "base/ids.h"

namespace mrc {

// Laid out like ibv_sge.
struct Sge {
  uint64_t address = 0;
  uint32_t length = 0;
  uint32_t key = 0;
};

inline uint64_t TotalLength(std::span<const Sge> list) {
  uint64_t length = 0;
  for (const Sge& sge : list) length += sge.length;
  return length;
}

// MRC has only the first. A QP carries any other in a Write, and only hands the
// value back.
enum class Operation : uint8_t {
  kWrite,
  kSend,
  kSendWithImmediate,
  kSendWithInvalidate,
  kRead,
  kCompareAndSwap,
  kFetchAndAdd,
  kBind,
  kInvalidate,
  // No program posts these.
  kNote,
  kResponse,
};

struct SendRequest {
  uint64_t id = 0;
  std::span<const Sge> source{};
  uint64_t remote_address = 0;
  uint32_t rkey = 0;
  uint32_t immediate = 0;  // In host byte order.
  bool with_immediate = false;
  bool signaled = false;
  bool solicited = false;
  // The source is copied during the post, and needs no key.
  bool inline_data = false;
  // If the source cannot be read, zeros go to the key after `rkey`, and the QP
  // does not fail.
  bool spoilable = false;
  Operation operation = Operation::kWrite;
};

struct ReceiveRequest {
  uint64_t id = 0;
  std::span<const Sge> buffers{};  // Only Sends write to these.
};

enum class PostResult : uint8_t {
  kOk,
  kWrongState,
  kQueueFull,
  kTooManySges,
  kMessageTooLong,
  kInlineTooLong,
};

enum class WorkStatus : uint8_t {
  kSuccess,
  kFlushed,
  kLocalProtection,
  kRetryExceeded,
  kRemoteInvalidRequest,
  kRemoteAccess,
  kRemoteOperation,
  kLocalLength,
  kReceiverNotReady,
  kWindowBind,
};

struct Completion {
  uint64_t id = 0;
  Qpn qpn{};
  uint32_t byte_count = 0;
  // Of a receive, in host order; or an invalidated key.
  uint32_t immediate = 0;
  WorkStatus status = WorkStatus::kSuccess;
  bool is_receive = false;
  bool solicited = false;
  Operation operation = Operation::kWrite;
  // Of a datagram.
  Qpn source{};
  bool by_ipv4 = false;
};

// Why a QP entered the error state without a failed request to show for it; or
// that it will take no more from its shared receive queue.
enum class QpEvent : uint8_t {
  kFatal,
  kInvalidRequest,
  kAccessError,
  kLastReceive
};

}  // namespace mrc

#endif  // MRC_TRANSPORT_WORK_H_
