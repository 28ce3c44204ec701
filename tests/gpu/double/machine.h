// The double's memory, contexts and streams.

#ifndef MRC_TESTS_GPU_DOUBLE_MACHINE_H_
#define MRC_TESTS_GPU_DOUBLE_MACHINE_H_

#include <array>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <vector>

#include "gpu/double/controls.h"

namespace mrc::cuda {

struct StreamObject {
  ContextObject* context = nullptr;
  bool blocking = false;  // It waits for the default stream.
  // Each returns false for as long as it is a kernel that spins.
  std::deque<std::function<bool()>> work{};
  uint64_t queued = 0;
  int polls = 0;  // Since the last piece of work was done.
};

struct ContextObject {
  int device = 0;
  bool locked = false;
  unsigned flags = 0;
  StreamObject default_stream{this};
};

struct EventObject {
  ContextObject* context = nullptr;
  StreamObject* stream = nullptr;
  uint64_t queued = 0;
};

struct KernelObject {
  ContextObject* context = nullptr;
  bool spins = false;  // Or else it computes CRCs.
};

struct ModuleObject : KernelObject {};

}  // namespace mrc::cuda

namespace mrc::test {

// Ends the process unless `kept`.
void Rule(bool kept, const char* rule);

struct Allocation {
  enum class Kind : uint8_t { kDevice, kPool, kReserved, kManaged, kPinned };
  static constexpr size_t kGranule = 2 << 20;

  bool on_device() const { return kind <= Kind::kReserved; }
  // Otherwise it is its GPU's, and `context` only says which that is.
  bool has_context() const {
    return kind != Kind::kPool && kind != Kind::kReserved;
  }

  Kind kind;
  cuda::ContextObject* context;
  size_t size;
  size_t mapped;
  cuda::DevicePtr address = 0;
  // What the GPU sees at `address`, and the file that holds it.
  uint8_t* bytes = nullptr;
  int file = -1;
  bool sync_memops = false;
  std::vector<int> access{};  // To each granule that cuMemMap has mapped.
};

// All its functions require the lock.
struct Machine {
  using Lock = std::unique_lock<std::mutex>;
  static constexpr int kDevices = 2;

  static Machine& Get();

  cuda::DevicePtr Allocate(Allocation allocation);
  bool Free(cuda::DevicePtr address);
  Allocation* Find(cuda::DevicePtr address);
  // Null unless all the bytes are in one allocation.
  uint8_t* Reach(const cuda::ContextObject& context, cuda::DevicePtr address,
                 size_t size);

  static void Queue(cuda::StreamObject& stream, std::function<bool()> work);
  // Counts as one poll of the stream.
  void Advance(cuda::StreamObject& stream);
  // Lets spinning kernels see memory as it is now.
  void RunKernels();
  void Await(Lock& lock, cuda::StreamObject& stream);
  // Keeps other threads out of the context until its default stream is idle.
  void AwaitKernels(Lock& lock, cuda::ContextObject& context);

  std::mutex mutex;
  DoubleControls controls;
  std::atomic<bool> initialised = false;
  std::array<cuda::ContextObject, kDevices> primaries;
  std::map<cuda::DevicePtr, Allocation> allocations;
};

}  // namespace mrc::test

#endif  // MRC_TESTS_GPU_DOUBLE_MACHINE_H_
