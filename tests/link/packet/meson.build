test(
  'packet',
  executable(
    'packet_test',
    'data_path_test.cc',
    'host_stack_test.cc',
    'transfer_test.cc',
    cpp_args: '-DMRC_HAS_DPDK=@0@'.format(has_dpdk),
    dependencies: [network_namespace_dep, device_dep, link_fixture_dep, process_dep],
  ),
  depends: system_needs,
  # It keeps two cores busy.
  is_parallel: false,
  timeout: 300,
)
