#include "link/dpdk/dma_table.h"

#include <rte_dev.h>
#include <rte_errno.h>
#include <rte_memory.h>
#include <unistd.h>

#include <algorithm>
#include <cassert>
#include <utility>

#include "base/error.h"

namespace mrc::dpdk {
namespace {

constexpr uintptr_t kGpuPage = 64 << 10;

void* StartOf(uintptr_t address) {
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace

class DmaTable::Use final : public DmaMapping {
 public:
  Use(DmaTable& table, Range& range, bool first)
      : table_(table), range_(range), first_(first) {}
  ~Use() override {
    const std::lock_guard lock(table_.mutex_);
    --range_.users;
    range_.shareable &= !first_;
    table_.Sweep();
  }

 private:
  DmaTable& table_;
  Range& range_;
  const bool first_;
};

DmaTable::DmaTable(std::vector<rte_device*> nics,
                   std::function<bool()> may_be_read)
    : nics_(std::move(nics)), may_be_read_(std::move(may_be_read)) {}

DmaTable::~DmaTable() {
  assert(std::ranges::all_of(
      ranges_, [](const Range& range) { return range.users == 0; }));
  for (const Range& range : ranges_) Unmap(range, nics_.size());
}

absl::StatusOr<std::unique_ptr<DmaMapping>> DmaTable::Map(const void* address,
                                                          size_t size,
                                                          bool on_gpu) {
  const uintptr_t page = on_gpu ? kGpuPage : getpagesize();
  const auto first = reinterpret_cast<uintptr_t>(address);
  const Range wanted{first / page * page,
                     (first + size + page - 1) / page * page};

  const std::lock_guard lock(mutex_);
  Sweep();
  for (Range& range : ranges_) {
    if (range.end <= wanted.begin || wanted.end <= range.begin) continue;
    if (!range.shareable || wanted.begin < range.begin ||
        wanted.end > range.end) {
      return Error(EEXIST, "it shares only some of its pages with another");
    }
    ++range.users;
    return std::make_unique<Use>(*this, range, false);
  }

  const size_t length = wanted.end - wanted.begin;
  if (rte_extmem_register(StartOf(wanted.begin), length, nullptr, 0, page) !=
      0) {
    return Error(ENOMEM, "DPDK does not register it (", rte_strerror(rte_errno),
                 ")");
  }
  for (size_t i = 0; i < nics_.size(); ++i) {
    if (rte_dev_dma_map(nics_[i], StartOf(wanted.begin), wanted.begin,
                        length) == 0) {
      continue;
    }
    absl::Status status =
        Error(ENOTSUP, rte_dev_name(nics_[i]), " cannot map it (",
              rte_strerror(rte_errno), ")",
              on_gpu ? "; that takes an mlx5 NIC and nvidia-peermem" : "");
    Unmap(wanted, i);
    return status;
  }
  return std::make_unique<Use>(*this, ranges_.emplace_back(wanted), true);
}

// Ports under VFIO share a mapping, so all but the first of these calls fail.
void DmaTable::Unmap(const Range& range, size_t nics) const {
  const size_t length = range.end - range.begin;
  for (size_t i = 0; i < nics; ++i) {
    rte_dev_dma_unmap(nics_[i], StartOf(range.begin), range.begin, length);
  }
  rte_extmem_unregister(StartOf(range.begin), length);
}

void DmaTable::Sweep() {
  if (may_be_read_()) return;
  ranges_.remove_if([&](const Range& range) {
    if (range.users == 0) Unmap(range, nics_.size());
    return range.users == 0;
  });
}

}  // namespace mrc::dpdk
