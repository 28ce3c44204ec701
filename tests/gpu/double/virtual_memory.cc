// The double's calls that fill a reserved range, from its start onwards.

#include <algorithm>

#include "gpu/double/machine.h"

namespace mrc::cuda {
namespace {

constexpr size_t kGranule = test::Allocation::kGranule;

// Runs `body` on the reserved range that has `address`, with the number of the
// granule there.
template <typename Body>
Result InReserved(DevicePtr address, const Body& body) {
  test::Machine& machine = test::Machine::Get();
  const test::Machine::Lock lock(machine.mutex);
  test::Allocation* range = machine.Find(address);
  return range != nullptr && range->kind == test::Allocation::Kind::kReserved &&
                 body(*range, (address - range->address) / kGranule)
             ? kSuccess
             : kInvalidValue;
}

}  // namespace

extern "C" {

// A handle is only its size: the bytes are the reserved range's.
Result cuMemCreate(uint64_t* handle, size_t size,
                   const PhysicalProperties* properties, uint64_t /*flags*/) {
  *handle = size;
  return size % kGranule == 0 && properties->type == kPhysicalPinned &&
                 properties->location.type == kLocationDevice
             ? kSuccess
             : kInvalidValue;
}

Result cuMemRelease(uint64_t /*handle*/) { return kSuccess; }

Result cuMemMap(DevicePtr address, size_t size, size_t /*offset*/,
                uint64_t handle, uint64_t /*flags*/) {
  return InReserved(address, [&](test::Allocation& range, size_t granule) {
    if (size != handle || granule != range.access.size()) return false;
    range.mapped += size;
    range.access.resize(range.mapped / kGranule, kAccessNone);
    return true;
  });
}

Result cuMemUnmap(DevicePtr address, size_t size) {
  return InReserved(address, [&](test::Allocation& range, size_t granule) {
    if (granule * kGranule + size != range.mapped) return false;
    range.mapped -= size;
    range.access.resize(granule);
    return true;
  });
}

Result cuMemSetAccess(DevicePtr address, size_t size, const AccessGrant* grants,
                      size_t count) {
  return InReserved(address, [&](test::Allocation& range, size_t granule) {
    if (count != 1 || granule * kGranule + size > range.mapped) return false;
    std::fill_n(&range.access[granule], size / kGranule, grants->access);
    return true;
  });
}

Result cuMemGetAccess(uint64_t* access, const Location* location,
                      DevicePtr address) {
  {
    const test::Machine::Lock lock(test::Machine::Get().mutex);
    const test::Allocation* memory = test::Machine::Get().Find(address);
    if (memory != nullptr && memory->kind == test::Allocation::Kind::kPool) {
      *access = kAccessNone;  // As driver 580 answers.
      return kSuccess;
    }
  }
  return InReserved(address, [&](test::Allocation& range, size_t granule) {
    if (granule >= range.access.size()) return false;
    *access = location->ordinal == range.context->device ? range.access[granule]
                                                         : kAccessNone;
    return true;
  });
}

Result cuMemAddressFree(DevicePtr address, size_t size) {
  return InReserved(address, [&](test::Allocation& range, size_t /*granule*/) {
    return range.mapped == 0 && range.size == size &&
           test::Machine::Get().Free(address);
  });
}

}  // extern "C"
}  // namespace mrc::cuda
