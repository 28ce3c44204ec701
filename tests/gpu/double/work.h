// What the double's GPUs do: copies, and the two kernels that they know.

#ifndef MRC_TESTS_GPU_DOUBLE_WORK_H_
#define MRC_TESTS_GPU_DOUBLE_WORK_H_

#include "gpu/double/machine.h"

namespace mrc::test {

// Each requires the machine's lock. False if an address is not CUDA's.
bool QueueCopy(cuda::StreamObject& stream, cuda::DevicePtr to,
               cuda::DevicePtr from, size_t size);
void QueueCrcs(cuda::StreamObject& stream, cuda::DevicePtr jobs,
               unsigned blocks, unsigned threads);
void QueueSpin(cuda::StreamObject& stream, cuda::DevicePtr spin);

}  // namespace mrc::test

#endif  // MRC_TESTS_GPU_DOUBLE_WORK_H_
