subdir('double')

# A test that uses this needs `env: cuda_double_env, depends: cuda_double`.
cuda_double_dep = declare_dependency(
  sources: files('gpu.cc'),
  dependencies: [test_dep, cuda_driver_dep, threads_dep],
)

toolkit_dep = []
if nvcc.found()
  toolkit = import('fs').parent(nvcc.full_path()) / '..'
  toolkit_args = ['-isystem' + toolkit / 'include']
  # The newest of our declarations is of CUDA 13.
  if cpp.has_header_symbol('cudaTypedefs.h', 'PFN_cuMemcpyBatchAsync_v13000', args: toolkit_args)
    # It comes last in a unity build, as cuda.h renames the driver's functions.
    toolkit_dep = declare_dependency(
      sources: files('declarations_test.cc'),
      compile_args: [toolkit_args, '-DMRC_CUDA_STUB="@0@"'.format(toolkit / 'lib64/stubs/libcuda.so')],
    )
  endif
  test('cuda_spin_kernel', find_program('spin_kernel_test.sh'), args: [nvcc.full_path(), files('spin_kernel.h')])
  test(
    'gpu_check',
    find_program('gpu_check_test.sh'),
    args: meson.project_build_root(),
    suite: 'long',
    is_parallel: false,
    timeout: 900,
  )
endif

# tools/gpu-check.sh runs these three on a real driver.
cuda_api_test = executable(
  'cuda_api_test',
  'messages_test.cc',
  'registration_test.cc',
  'transfer_test.cc',
  '../verbs/verbs_end.cc',
  dependencies: [cuda_double_dep, api_rig_dep],
)
cuda_engine_test = executable(
  'cuda_engine_test',
  'crc_kernel_test.cc',
  'engine_fixture.cc',
  'staging_test.cc',
  dependencies: [cuda_double_dep, device_dep, link_fixture_dep, toolkit_dep],
)
executable('cuda_copy_rate', 'copy_rate.cc', dependencies: cuda_double_dep, build_by_default: false)

on_double = {'env': cuda_double_env, 'depends': cuda_double, 'timeout': 300}
test('cuda_api', cuda_api_test, kwargs: on_double)
test('cuda_engine', cuda_engine_test, kwargs: on_double)
test('cuda_perf', find_program('perf_test.sh'), args: mrc_perf, kwargs: on_double)
