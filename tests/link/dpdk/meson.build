if not libdpdk_dep.found()
  subdir_done()
endif

dpdk_module_dir = meson.project_build_root() / 'lib/link/dpdk'

flooding_peer = executable(
  'flooding_peer',
  'flooding_peer.cc',
  include_directories: include_directories('../..'),
  dependencies: link_dep,
  build_rpath: dpdk_module_dir,
)

test(
  'dpdk',
  executable(
    'dpdk_test',
    'data_path_test.cc',
    'driver_double.cc',
    'guest_test.cc',
    'kernel_test.cc',
    'lifetime_test.cc',
    'memif_fixture.cc',
    'neighbour_test.cc',
    'nic_test.cc',
    'zero_copy_test.cc',
    meson.project_source_root() / 'lib/link/dpdk/neighbour_responder.cc',
    cpp_args: [
      '-DMRC_EXAMPLES="@0@"'.format(meson.project_source_root() / 'examples'),
      '-DMRC_FLOODING_PEER="@0@"'.format(flooding_peer.full_path()),
    ],
    dependencies: [link_fixture_dep, network_namespace_dep, libdpdk_dep],
    build_rpath: dpdk_module_dir,
  ),
  depends: [dpdk_module, flooding_peer],
  # It keeps two cores busy.
  is_parallel: false,
  timeout: 180,
)
