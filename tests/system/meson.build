stand_in = shared_module(
  'stand_in',
  'stand_in.c',
  c_args: '-DMRC_LIBRARY="@0@"'.format(mrc_lib.full_path()),
  include_directories: public_inc,
  dependencies: dl_dep,
)

system_needs = [mrc_perf, stand_in]
has_dpdk = is_variable('dpdk_module')
if has_dpdk
  system_needs += dpdk_module
endif

perf_paths = [
  '-DMRC_PERF="@0@"'.format(mrc_perf.full_path()),
  '-DMRC_STAND_IN="@0@"'.format(stand_in.full_path()),
  '-DMRC_VERBS="@0@"'.format(verbs_lib.full_path()),
]
# For any test that runs programs.
process_dep = declare_dependency(
  link_with: static_library(
    'process_fixture',
    'perf_fixture.cc',
    'process.cc',
    cpp_args: perf_paths,
    dependencies: [test_dep, perf_dep],
  ),
  compile_args: perf_paths,
  dependencies: test_dep,
)

system_test = executable(
  'system_test',
  'command_line_test.cc',
  'ending_test.cc',
  'fault_test.cc',
  'interfaces_test.cc',
  'measuring_test.cc',
  'perf_parts_test.cc',
  'ranks_test.cc',
  'server_test.cc',
  'threads_test.cc',
  'transfer_test.cc',
  'udp_test.cc',
  cpp_args: [
    '-DMRC_HAS_PMIX=@0@'.format(pmix_dep.found()),
    '-DMRC_EXAMPLES="@0@"'.format(meson.project_source_root() / 'examples'),
    '-DMRC_HAS_DPDK=@0@'.format(has_dpdk),
  ],
  dependencies: [process_dep, perf_dep, network_namespace_dep],
)

test(
  'gids',
  executable('gids_test', 'gids_test.cc', dependencies: [api_rig_dep, network_namespace_dep]),
  timeout: 300,
)

# Each run keeps two cores busy, so nothing else runs beside it.
foreach name, part : {
  'mrc_perf': {'filter': '-*/Faults.*', 'suite': 'system'},
  'mrc_perf_faults': {'filter': 'Short/*', 'suite': 'system'},
  'mrc_perf_faults_long': {'filter': 'Long/*', 'suite': 'long'},
}
  test(
    name,
    system_test,
    args: '--gtest_filter=' + part['filter'],
    suite: part['suite'],
    depends: system_needs,
    is_parallel: false,
    timeout: 300,
  )
endforeach
