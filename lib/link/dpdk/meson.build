libdpdk_dep = dependency(
  'libdpdk',
  # For the accessors of devices and buses.
  version: '>=22.11',
  required: get_option('dpdk'),
  include_type: 'system',
)
if not libdpdk_dep.found()
  subdir_done()
endif

dpdk_link_lib = static_library(
  'mrc_dpdk_link',
  'attachment.cc',
  'dma_table.cc',
  'dpdk_link.cc',
  'dpdk_link_receive.cc',
  'dpdk_link_send.cc',
  'eal.cc',
  'external_frames.cc',
  'flow_rules.cc',
  'interrupt_gate.cc',
  'kernel_interface.cc',
  'log_bridge.cc',
  'memif.cc',
  'memif_listener.cc',
  'neighbour_responder.cc',
  'neighbour_socket.cc',
  'port.cc',
  'port_monitor.cc',
  # For the rte_intr_* accessors.
  cpp_args: '-DALLOW_EXPERIMENTAL_API',
  dependencies: [wire_dep, libdpdk_dep, threads_dep],
)

dpdk_module = shared_module(
  'mrc-link-dpdk',
  link_whole: dpdk_link_lib,
  dependencies: [wire_dep, libdpdk_dep, threads_dep],
  link_args: [
    '-Wl,--version-script=' + meson.current_source_dir() / 'exports.map',
    # DPDK's threads call into the module, and DPDK cannot be started twice.
    '-Wl,-z,nodelete',
  ],
  link_depends: 'exports.map',
  install: true,
  install_dir: get_option('libdir') / 'mrc',
)
