if host_machine.cpu_family() != 'x86_64'
  subdir_done()
endif

nvml_double = shared_library('nvidia-ml', 'nvml_double.c', soversion: '1')
libnccl_rank = executable(
  'libnccl_rank',
  'rank.cc',
  'runtime_double.cc',
  cpp_args: '-O1',
  include_directories: [include_directories('../..'), lib_inc],
  dependencies: [dl_dep, threads_dep],
  # The double's functions take fewer arguments than they are called with.
  override_options: 'b_sanitize=none',
)
test(
  'libnccl',
  find_program('libnccl_test.py'),
  args: [libnccl_rank, nccl_plugin, mrc_run],
  depends: nvml_double,
  is_parallel: false,
  suite: 'long',
  timeout: 900,
)
