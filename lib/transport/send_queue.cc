#include "transport/send_queue.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace mrc {

SendQueue::SendQueue(const QueueConfig& config)
    : config_(config),
      mask_(std::bit_ceil(config.send_depth) - 1),
      requests_(size_t{mask_} + 1),
      sges_(requests_.size() * config.max_sges),
      inline_data_(requests_.size() * config.max_inline) {}

PostResult SendQueue::Check(const SendRequest& request,
                            const QueueConfig& config) {
  if (request.source.size() > config.max_sges) return PostResult::kTooManySges;
  const uint64_t size = TotalLength(request.source);
  if (size > wire::kMaxMessageSize) return PostResult::kMessageTooLong;
  return request.inline_data && size > config.max_inline
             ? PostResult::kInlineTooLong
             : PostResult::kOk;
}

PostResult SendQueue::Post(const SendRequest& request) {
  const PostResult result = Check(request, config_);
  if (result != PostResult::kOk) return result;
  if (held() == config_.send_depth) return PostResult::kQueueFull;

  const size_t slot = end_++ & mask_;
  Request& entry = requests_[slot];
  entry = {.id = request.id,
           .remote_address = request.remote_address,
           .rkey = request.rkey,
           .immediate = request.immediate,
           .size = static_cast<uint32_t>(TotalLength(request.source)),
           .immediates_before = immediates_posted_,
           .with_immediate = request.with_immediate,
           .signaled = request.signaled,
           .solicited = request.solicited,
           .inline_data = request.inline_data,
           .spoilable = request.spoilable,
           .operation = request.operation};
  if (request.with_immediate) ++immediates_posted_;

  size_t copied = slot * config_.max_inline;
  for (const Sge& sge : request.source) {
    if (sge.length == 0) continue;
    if (request.inline_data) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr): verbs gives it as a number.
      const auto* source = reinterpret_cast<const void*>(sge.address);
      std::memcpy(&inline_data_[copied], source, sge.length);
      copied += sge.length;
    } else {
      sges_[slot * config_.max_sges + entry.sge_count++] = sge;
    }
  }
  return PostResult::kOk;
}

std::span<const Sge> SendQueue::SgesOf(uint32_t number) const {
  return {sges_.data() + size_t{number & mask_} * config_.max_sges,
          (*this)[number].sge_count};
}

[[gnu::noinline]] bool SendQueue::IsReadable(uint32_t number,
                                             const RegionTable& regions) const {
  return std::ranges::all_of(SgesOf(number), [&](const Sge& sge) {
    return regions.Find(sge.key, config_.domain, sge.address, sge.length) !=
           nullptr;
  });
}

[[gnu::noinline]] SendQueue::Payload SendQueue::Read(
    uint32_t number, uint32_t offset, uint32_t size, TransportContext& context,
    const uint8_t* const* staged) const {
  using enum Payload::Kind;
  if (size == 0) return {nullptr, kCopy};
  if ((*this)[number].inline_data) {
    const size_t start = size_t{number & mask_} * config_.max_inline;
    return {&inline_data_[start + offset], kCopy};
  }

  uint8_t* gathered = nullptr;
  uint32_t done = 0;
  for (const Sge& sge : SgesOf(number)) {
    if (offset >= sge.length) {
      offset -= sge.length;
      continue;
    }
    const uint64_t address = sge.address + offset;
    const uint32_t part = std::min(sge.length - offset, size - done);
    const Region* region =
        context.regions.Find(sge.key, config_.domain, address, part);
    if (region == nullptr) return {};
    const bool on_gpu = region->gpu != nullptr;
    if (on_gpu && staged == nullptr) return {};
    const uint8_t* from = on_gpu ? *staged++ : region->At(address);
    if (part == size)
      return {from, on_gpu ? kCopy : kRegion, region->zero_copy && !on_gpu};

    if (gathered == nullptr) gathered = context.frames.ScratchForNext();
    if (!context.guard.Copy(gathered + done, from, part)) return {};
    done += part;
    offset = 0;
    if (done == size) break;
  }
  return {gathered, kCopy};
}

}  // namespace mrc
