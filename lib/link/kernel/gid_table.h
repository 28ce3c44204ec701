// Which of its interfaces' addresses each of a device's GID indices gives.

#ifndef MRC_LINK_KERNEL_GID_TABLE_H_
#define MRC_LINK_KERNEL_GID_TABLE_H_

#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "link/kernel/interface.h"

namespace mrc::kernel {

// The habitual indices give the default address, and each other address has one
// after them. An address keeps its index, also when it goes and comes back.
class GidTable {
 public:
  // If `fixed` is not zero it is the only address. `ip_version` is 4 or 6, or 0
  // for both.
  static absl::StatusOr<GidTable> Create(std::span<const Interface> planes,
                                         const IpAddress& fixed,
                                         int ip_version);

  void Follow(std::span<const Interface> planes);

  bool is_fixed() const { return fixed_; }
  // As Attachment::Gids.
  std::vector<IpAddress> List() const;
  // The last address that the index had, which a peer may have been given.
  const IpAddress& At(int index) const { return entries_[index].own.address; }
  // Whether any index has it, or had it last.
  bool Contains(const IpAddress& address) const;

  friend bool operator==(const GidTable&, const GidTable&) = default;

 private:
  struct Entry {
    friend bool operator==(const Entry&, const Entry&) = default;

    InterfaceAddress own;
    size_t plane = 0;
    bool present = true;
  };

  void FollowHabitual(const Interface& first);
  void Add(const Entry& entry);

  bool fixed_ = false;
  int ip_version_ = 0;
  // What the habitual indices gave at first.
  std::vector<IpAddress> preferred_;
  std::vector<Entry> entries_;
};

}  // namespace mrc::kernel

#endif  // MRC_LINK_KERNEL_GID_TABLE_H_
