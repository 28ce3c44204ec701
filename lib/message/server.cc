#include "message/server.h"

#include <atomic>

namespace mrc::message {
namespace {

using Refusal = Inbox::Refusal;
using wire::Syndrome;

constexpr Refusal kTooMuch{
    Syndrome::kInvalidRequest,
    "the peer had too many Reads and atomics in flight, or too long a Read"};
constexpr Refusal kNotEnabled{
    Syndrome::kInvalidRequest,
    "the QP's access flags do not allow remote Reads, or atomics"};
constexpr Refusal kBadKey{Syndrome::kRemoteAccess,
                          "the key, bounds or access of a Read or an atomic "
                          "was wrong, or its memory has been unmapped"};
constexpr Refusal kUnaligned{Syndrome::kInvalidRequest,
                             "an atomic's address was not a multiple of 8"};
constexpr Refusal kOnGpu{Syndrome::kInvalidRequest,
                         "an atomic was aimed at GPU memory, where it would "
                         "not be atomic; use host memory"};

// UCX's fence reads this from a key that only mlx5 has. Builds without checks
// of parameters do so on any device, with their value for no key.
bool IsUcxFlush(Type type, const Fetch& fetch) {
  return type == Type::kRead && fetch.key == 0xFF && fetch.address == 0 &&
         fetch.size == sizeof(uint64_t);
}

}  // namespace

const Refusal* Server::OnFetch(Type type, const Fetch& fetch) {
  const bool atomic = type != Type::kRead;
  const auto right = atomic ? &Rights::atomic : &Rights::read;
  if (responses_.size() == kMaxFetches || fetch.size > wire::kMaxMessageSize)
    return &kTooMuch;
  if (!(carrier_.attributes.rights.*right)) return &kNotEnabled;
  Response response{{}, 0, atomic};
  const uint32_t size = atomic ? sizeof response.value : fetch.size;
  if (atomic && fetch.address % size != 0) return &kUnaligned;
  if (size != 0) {
    const auto place = carrier_.setup.windows->Reach(
        carrier_.user(), fetch.key, fetch.address, size, right);
    if (!place) {
      if (!IsUcxFlush(type, fetch)) return &kBadKey;
      responses_.Push() = {{}, 0, true};
      return nullptr;
    }
    response.source = {place->address, size, place->region_key};
    if (atomic) {
      if (place->region->late) return &kOnGpu;
      uint8_t* const at = place->region->At(place->address);
      if (reinterpret_cast<uintptr_t>(at) % size != 0) return &kUnaligned;
      const bool done = carrier_.context.guard.Run(at, size, [&] {
        const std::atomic_ref word(*reinterpret_cast<uint64_t*>(at));
        response.value = type == Type::kFetchAndAdd
                             ? word.fetch_add(fetch.compare_or_add)
                             : fetch.compare_or_add;
        if (type == Type::kCompareAndSwap)
          word.compare_exchange_strong(response.value, fetch.swap);
      });
      if (!done) return &kBadKey;
    }
  }
  responses_.Push() = response;
  return nullptr;
}

void Server::Settle() {
  for (;
       !responses_.empty() && carried_ < kMostCarried && carrier_.qp.CanSend();
       responses_.Pop(), ++carried_) {
    const Response& response = responses_.front();
    if (response.is_value) {
      carrier_.SendInline(Type::kResponse,
                          {reinterpret_cast<const uint8_t*>(&response.value),
                           sizeof response.value},
                          {.operation = Operation::kResponse});
      continue;
    }
    // The peer may have it all, and have told the program so, before its ACK
    // comes.
    carrier_.qp.Enqueue({.source = {&response.source, 1},
                         .rkey = KeyOf(Type::kResponse),
                         .spoilable = true,
                         .operation = Operation::kResponse});
  }
}

}  // namespace mrc::message
