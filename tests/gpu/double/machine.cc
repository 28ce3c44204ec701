#include "gpu/double/machine.h"

#include <sys/mman.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <thread>

namespace mrc::test {
namespace {

// GPU 1 is the slower.
constexpr int kPollsBeforeWork[Machine::kDevices] = {3, 12};

uint8_t* MapFile(int file, size_t size) {
  void* pages =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  Rule(pages != MAP_FAILED, "the double needs memory");
  return static_cast<uint8_t*>(pages);
}

// Addresses for a GPU's memory, which start at a granule as the driver's do.
uint8_t* ReserveAddresses(size_t size) {
  constexpr size_t kSpare = Allocation::kGranule;
  const size_t page = getpagesize();
  size = (size + page - 1) / page * page;
  void* pages = mmap(nullptr, size + kSpare, PROT_NONE,
                     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  Rule(pages != MAP_FAILED, "the double needs addresses");
  const size_t lead = -cuda::AddressOf(pages) % kSpare;
  uint8_t* const start = static_cast<uint8_t*>(pages) + lead;
  if (lead != 0) munmap(pages, lead);
  munmap(start + size, kSpare - lead);
  return start;
}

}  // namespace

void Rule(bool kept, const char* rule) {
  if (kept) return;
  std::fprintf(stderr, "The CUDA double: %s\n", rule);
  std::abort();
}

Machine& Machine::Get() {
  static Machine* const machine = [] {
    auto* made = new Machine;
    for (int i = 0; i < kDevices; ++i) made->primaries[i].device = i;
    return made;
  }();
  return *machine;
}

cuda::DevicePtr Machine::Allocate(Allocation allocation) {
  const size_t size = allocation.size;
  allocation.file = memfd_create("cuda-double", MFD_CLOEXEC);
  Rule(ftruncate(allocation.file, static_cast<off_t>(size)) == 0,
       "the double needs a file");
  allocation.bytes = MapFile(allocation.file, size);
  allocation.address = cuda::AddressOf(
      allocation.on_device() ? ReserveAddresses(size) : allocation.bytes);
  allocations.emplace(allocation.address, allocation);
  ++controls.objects;
  return allocation.address;
}

bool Machine::Free(cuda::DevicePtr address) {
  const auto found = allocations.find(address);
  if (found == allocations.end()) return false;
  const Allocation& allocation = found->second;
  if (allocation.on_device()) munmap(cuda::PointerTo(address), allocation.size);
  munmap(allocation.bytes, allocation.size);
  close(allocation.file);
  allocations.erase(found);
  --controls.objects;
  return true;
}

Allocation* Machine::Find(cuda::DevicePtr address) {
  auto after = allocations.upper_bound(address);
  if (after == allocations.begin()) return nullptr;
  Allocation& allocation = (--after)->second;
  return address - allocation.address < allocation.size ? &allocation : nullptr;
}

uint8_t* Machine::Reach(const cuda::ContextObject& context,
                        cuda::DevicePtr address, size_t size) {
  const Allocation* allocation = Find(address);
  if (allocation == nullptr ||
      address + size > allocation->address + allocation->mapped) {
    return nullptr;
  }
  Rule(
      !allocation->on_device() || allocation->context->device == context.device,
      "memory is to be used from a context of its own GPU");
  return allocation->bytes + (address - allocation->address);
}

void Machine::Queue(cuda::StreamObject& stream, std::function<bool()> work) {
  stream.work.push_back(std::move(work));
  ++stream.queued;
}

void Machine::Advance(cuda::StreamObject& stream) {
  if (controls.paused || stream.work.empty() ||
      (stream.blocking && !stream.context->default_stream.work.empty()) ||
      ++stream.polls < kPollsBeforeWork[stream.context->device]) {
    return;
  }
  if (!stream.work.front()()) return;
  stream.work.pop_front();
  // What was queued together finishes in quick succession.
  if (stream.work.empty()) stream.polls = 0;
}

void Machine::RunKernels() {
  for (cuda::ContextObject& context : primaries) {
    auto& work = context.default_stream.work;
    while (!work.empty() && work.front()()) work.pop_front();
  }
}

void Machine::Await(Lock& lock, cuda::StreamObject& stream) {
  for (Advance(stream); !stream.work.empty(); Advance(stream)) {
    lock.unlock();
    std::this_thread::sleep_for(std::chrono::microseconds(50));
    lock.lock();
  }
}

void Machine::AwaitKernels(Lock& lock, cuda::ContextObject& context) {
  context.locked = true;
  ++controls.waiting;
  Await(lock, context.default_stream);
  --controls.waiting;
  context.locked = false;
}

}  // namespace mrc::test
