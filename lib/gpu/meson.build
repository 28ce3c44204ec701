# It is linked to no part of CUDA: nvcc only makes the kernel's image.
nvcc = find_program('nvcc', '/usr/local/cuda/bin/nvcc', required: get_option('crc_kernel'))
crc_kernel_image = []
if nvcc.found()
  crc_kernel_image = custom_target(
    input: custom_target(
      input: 'crc_kernel.cu',
      output: 'crc_kernel.fatbin',
      depend_files: ['crc_kernel.h', '../wire/crc32_shift.h'],
      command: [
        nvcc, '-fatbin', '-std=c++17', '--expt-relaxed-constexpr', '-arch=all-major',
        '-Wno-deprecated-gpu-targets', '-I', meson.project_source_root() / 'lib', '@INPUT@', '-o', '@OUTPUT@',
      ],
    ),
    output: 'crc_kernel_bytes.inc',
    command: ['sh', '-c', 'od -An -v -tu1 "$0" | sed "s/[0-9][0-9]*/&,/g"', '@INPUT@'],
    capture: true,
  )
endif

# For programs that allocate GPU memory, too.
cuda_driver_lib = static_library('mrc_cuda_driver', 'driver.cc', dependencies: [base_dep, dl_dep])
cuda_driver_dep = declare_dependency(link_with: cuda_driver_lib, dependencies: [base_dep, dl_dep])

gpu_lib = static_library(
  'mrc_gpu',
  'context.cc',
  'crc_image.cc',
  'pipeline.cc',
  'placer.cc',
  'pointer.cc',
  'reader.cc',
  'stream.cc',
  crc_kernel_image,
  cpp_args: '-DMRC_HAS_CRC_KERNEL=@0@'.format(nvcc.found().to_int()),
  dependencies: [cuda_driver_dep, memory_dep],
)
gpu_dep = declare_dependency(link_with: gpu_lib, dependencies: [cuda_driver_dep, memory_dep])
