#include "gpu/double/work.h"

#include <chrono>
#include <cstring>
#include <numeric>
#include <span>

#include "gpu/crc_kernel.h"
#include "gpu/spin_kernel.h"

namespace mrc::test {
namespace {

// Addresses are looked up when the work is done, to catch a use after free.
template <typename T = uint8_t>
T* Touch(const cuda::StreamObject& stream, cuda::DevicePtr address,
         size_t count) {
  uint8_t* bytes =
      Machine::Get().Reach(*stream.context, address, count * sizeof(T));
  Rule(bytes != nullptr, "the GPU touched memory that is not allocated");
  return reinterpret_cast<T*>(bytes);
}

}  // namespace

bool QueueCopy(cuda::StreamObject& stream, cuda::DevicePtr to,
               cuda::DevicePtr from, size_t size) {
  Machine& machine = Machine::Get();
  if (machine.Reach(*stream.context, to, size) == nullptr ||
      machine.Reach(*stream.context, from, size) == nullptr) {
    return false;
  }
  Machine::Queue(stream, [=, &stream, &machine] {
    uint8_t* target = Touch(stream, to, size);
    const uint8_t* source = Touch(stream, from, size);
    // The end comes first.
    const size_t half = size / 16 * 8;
    std::memcpy(target + half, source + half, size - half);
    machine.RunKernels();
    std::memcpy(target, source, half);
    machine.RunKernels();
    return true;
  });
  return true;
}

void QueueCrcs(cuda::StreamObject& stream, cuda::DevicePtr jobs,
               unsigned blocks, unsigned threads) {
  static constexpr cuda::SliceShifts kShifts;
  Rule(blocks != 0 && threads == cuda::kCrcThreads &&
           jobs % alignof(cuda::CrcJob) == 0,
       "the CRC kernel needs aligned jobs, and a whole block for each");
  Machine::Queue(stream, [=, &stream] {
    for (cuda::CrcJob& job :
         std::span(Touch<cuda::CrcJob>(stream, jobs, blocks), blocks)) {
      const uint8_t* payload = Touch(stream, job.address, job.size);
      job.crc = 0;
      for (unsigned thread = 0; thread < threads; ++thread) {
        job.crc ^= cuda::CrcShare(payload, job.size, thread, kShifts);
      }
    }
    return true;
  });
}

void QueueSpin(cuda::StreamObject& stream, cuda::DevicePtr spin) {
  using Clock = std::chrono::steady_clock;
  Rule(&stream == &stream.context->default_stream,
       "the double spins only in the default stream");
  Machine::Queue(stream, [&stream, spin, start = Clock::now()] {
    Spin& task = *Touch<Spin>(stream, spin, 1);
    Spin::State state = Spin::kSpinning;
    if (*Touch<uint64_t>(stream, task.flag, 1) != 0) {
      const uint64_t* data = Touch<uint64_t>(stream, task.data, task.words);
      task.sum = std::accumulate(data, data + task.words, uint64_t{0});
      state = Spin::kSawFlag;
    } else if (Clock::now() - start >
               std::chrono::nanoseconds(task.patience_ns)) {
      state = Spin::kGaveUp;
    }
    std::atomic_ref(task.state).store(state);
    return state != Spin::kSpinning;
  });
  Machine::Get().RunKernels();
}

}  // namespace mrc::test
