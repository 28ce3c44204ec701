// Regions in which every byte has one right value, so that any wrong write
// shows.

#ifndef MRC_TESTS_FUZZ_WATCHED_MEMORY_H_
#define MRC_TESTS_FUZZ_WATCHED_MEMORY_H_

#include <algorithm>
#include <cstring>
#include <memory>
#include <optional>

#include "fuzz/target.h"
#include "sim/host.h"
#include "wire/packet_builder.h"

namespace mrc::fuzz {

inline constexpr uint64_t kIova = 0x7F0000001000;
inline constexpr uint32_t kTargetSize = 48 << 10;
// Larger, so that a write can run past the end of its target.
inline constexpr uint32_t kSourceSize = kTargetSize + 8192;
inline constexpr uint8_t kUnwritten = 0xEE;
// The payload of every packet that must not be placed.
inline constexpr uint8_t kPoison = 0xDD;

// What belongs at each offset of any region. It has neither of those values.
inline const uint8_t* Pattern(size_t offset) {
  static const Bytes kBytes = [] {
    Bytes bytes = test::RandomBytes(kSourceSize, 1);
    for (uint8_t& byte : bytes) byte &= 0x7F;
    return bytes;
  }();
  return kBytes.data() + offset;
}

class WatchedRegion {
 public:
  enum Kind : uint8_t {
    kPlain,
    kRelaxed,
    kLate,
    kSource,  // It holds the pattern, and is not for writing to.
    kZeroCopySource,
    kOtherDomain,
    kKinds
  };

  WatchedRegion(sim::Host& host, Kind kind)
      : host_(host),
        kind_(kind),
        memory_(size() + 2 * kGuard, kUnwritten),
        key_(host.Register({.base = &memory_[kGuard],
                            .iova = kIova,
                            .length = size(),
                            .domain = kind == kOtherDomain ? 1U : 0U,
                            .remote_write = !is_source(),
                            .relaxed_ordering = kind == kRelaxed,
                            .late = kind == kLate,
                            .zero_copy = kind == kZeroCopySource})) {
    if (is_source()) std::memcpy(&memory_[kGuard], Pattern(0), size());
  }

  Kind kind() const { return kind_; }
  uint32_t key() const { return key_; }
  bool overlapping() const { return overlapping_; }
  bool registered() const { return !fence_; }
  bool Takes(uint64_t address, uint64_t length) const {
    return registered() && kind_ <= kLate && address >= kIova &&
           address - kIova <= size() && length <= size() - (address - kIova);
  }
  // Requires that it is registered.
  bool HasPattern(uint32_t offset, uint32_t length) const {
    return std::memcmp(&memory_[kGuard + offset], Pattern(offset), length) == 0;
  }
  // The start of so many bytes that no request has been given. Once there
  // is none, requests may overlap any bytes.
  std::optional<uint32_t> Reserve(uint32_t length) {
    overlapping_ |= length > size() - reserved_;
    if (overlapping_) return std::nullopt;
    return std::exchange(reserved_, reserved_ + length);
  }

  void Deregister() {
    host_.Deregister(key_);
    fence_ = host_.core().engine().TakeFence();
  }
  // Frees the memory as early as a program may, for ASan to see any later use.
  bool FreeIfUnused() {
    if (!fence_ || !host_.core().engine().Passed(*fence_)) return false;
    Check();
    Bytes().swap(memory_);
    return true;
  }

  void Check() const {
    static const Bytes kBlank(kSourceSize, kUnwritten);
    const auto is_blank = [&](size_t at, size_t length) {
      return std::memcmp(&memory_[at], kBlank.data(), length) == 0;
    };
    MRC_REQUIRE(is_blank(0, kGuard) && is_blank(kGuard + size(), kGuard));
    if (is_source()) return MRC_REQUIRE(HasPattern(0, size()));
    if (is_blank(kGuard, size())) return;
    MRC_REQUIRE(kind_ != kOtherDomain);
    for (uint32_t at = 0; at < size(); at += kChunk) {
      if (is_blank(kGuard + at, kChunk) || HasPattern(at, kChunk)) continue;
      for (uint32_t i = at; i < at + kChunk; ++i) {
        const uint8_t byte = memory_[kGuard + i];
        MRC_REQUIRE(byte == kUnwritten || byte == *Pattern(i));
      }
    }
  }

 private:
  static constexpr size_t kGuard = 64;
  static constexpr uint32_t kChunk = 512;

  bool is_source() const {
    return kind_ == kSource || kind_ == kZeroCopySource;
  }
  uint32_t size() const { return is_source() ? kSourceSize : kTargetSize; }

  sim::Host& host_;
  const Kind kind_;
  Bytes memory_;
  const uint32_t key_;
  uint32_t reserved_ = 0;
  bool overlapping_ = false;
  std::optional<Engine::Fence> fence_;
};

using SharedRegion = std::shared_ptr<WatchedRegion>;

}  // namespace mrc::fuzz

#endif  // MRC_TESTS_FUZZ_WATCHED_MEMORY_H_
