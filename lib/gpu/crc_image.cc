// Holds what nvcc made of crc_kernel.cu.

#include "gpu/crc_kernel.h"

namespace mrc::cuda {

const void* CrcKernelImage() {
#if MRC_HAS_CRC_KERNEL
  alignas(16) static constexpr uint8_t kImage[] = {
#include "crc_kernel_bytes.inc"
  };
  return kImage;
#else
  return nullptr;
#endif
}

}  // namespace mrc::cuda
