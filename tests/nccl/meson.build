nccl_net_dep = declare_dependency(
  sources: 'net.cc',
  compile_args: '-DMRC_PLUGIN="@0@"'.format(nccl_plugin.full_path()),
  include_directories: [include_directories('..'), lib_inc],
  dependencies: [dl_dep, threads_dep],
)
nccl_rank = executable('nccl_rank', 'rank.cc', cpp_args: '-O1', dependencies: nccl_net_dep)

nccl_test = executable(
  'nccl_test',
  'cuda_test.cc',
  'flags_test.cc',
  'setup_test.cc',
  'transfer_test.cc',
  # The plugin is to call its sched_getaffinity.
  link_args: '-Wl,--export-dynamic-symbol=sched_getaffinity',
  dependencies: [cuda_double_dep, nccl_net_dep, ibverbs_dep],
)
test('nccl', nccl_test, env: cuda_double_env, depends: [nccl_plugin, cuda_double], timeout: 300)
# It cannot step through a sanitizer's runtime.
if get_option('b_sanitize') == 'none'
  test(
    'placement_order',
    executable(
      'placement_order_test',
      'placement_order_test.cc',
      dependencies: [memory_dep, wire_dep, gtest_dep],
    ),
  )
endif
test(
  'nccl_largest',
  nccl_test,
  args: ['--gtest_also_run_disabled_tests', '--gtest_filter=*.DISABLED_Long*'],
  depends: nccl_plugin,
  suite: 'long',
  timeout: 300,
)
test(
  'nccl_ranks',
  find_program('ranks_test.sh'),
  args: [nccl_rank, nccl_plugin],
  is_parallel: false,
  timeout: 300,
)
if is_variable('dpdk_module')
  test(
    'nccl_dpdk',
    find_program('dpdk_test.sh'),
    args: nccl_rank,
    depends: [nccl_plugin, dpdk_module],
    is_parallel: false,
    timeout: 120,
  )
endif

subdir('libnccl')
