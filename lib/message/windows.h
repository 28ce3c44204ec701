// A device's memory windows. Thread-safe.

#ifndef MRC_MESSAGE_WINDOWS_H_
#define MRC_MESSAGE_WINDOWS_H_

#include <cstdint>
#include <mutex>
#include <optional>

#include "absl/container/flat_hash_map.h"
#include "memory/region.h"
#include "message/service.h"

namespace mrc::message {

// The low byte of a window's key is the program's to change, at each binding.
class Windows {
 public:
  static constexpr size_t kMost = 1 << 18;

  // The QP through which a window is used.
  struct User {
    const RegionTable& regions;
    uint32_t domain;
    Qpn qpn;
  };
  struct Place {
    const Region* region;
    uint32_t region_key;
    uint64_t address;
  };

  // Makes its key of `random`. Nothing, if there are kMost. One of type 2
  // serves only the QP that bound it, and must be invalidated before it is
  // bound again.
  std::optional<uint32_t> Add(uint32_t domain, bool type_2, uint32_t random);
  void Remove(uint32_t key);
  bool AnyIsBoundTo(uint32_t region_key) const;

  // Each returns false if it is not allowed.
  bool Bind(const User& user, uint32_t key, const Binding& binding);
  bool Invalidate(const User& user, uint32_t key, bool remote);

  // What a peer's key, of a region or a window, lets it reach with that right.
  std::optional<Place> Reach(const User& user, uint32_t key, uint64_t address,
                             uint64_t size, bool Rights::*right) const;

 private:
  struct Window {
    uint32_t domain = 0;
    bool type_2 = false;
    uint32_t key = 0;
    Qpn qpn{};
    std::optional<Binding> binding{};
  };

  mutable std::mutex mutex_;
  absl::flat_hash_map<uint32_t, Window> windows_;  // By the key's top 24 bits.
};

}  // namespace mrc::message

#endif  // MRC_MESSAGE_WINDOWS_H_
