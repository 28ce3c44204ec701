api_needs = [
  declare_dependency(include_directories: [lib_inc, public_inc]),
  absl_deps,
  threads_dep,
  ibverbs_dep.partial_dependency(compile_args: true, includes: true),
]

# The part of verbs that runs within the engine, and so also in the tests under
# virtual time.
rc_lib = static_library(
  'mrc_rc',
  '../verbs/rc_credit.cc',
  '../verbs/rc_layer.cc',
  '../verbs/rc_receiver.cc',
  '../verbs/reply_wait.cc',
  dependencies: api_needs,
)

# Private. It holds what libmrc and libmrc-verbs must share within a process.
core_lib = shared_library(
  'mrc-core',
  'cq_base.cc',
  'device_list.cc',
  'dmabuf_mapping.cc',
  'entry_point.cc',
  'event_queue.cc',
  'mapping_check.cc',
  'qp_attributes.cc',
  'qp_base.cc',
  'qp_masks.cc',
  'qp_post.cc',
  'statistics.cc',
  'verbs_objects.cc',
  link_whole: [
    base_lib,
    wire_lib,
    fabric_lib,
    path_lib,
    congestion_lib,
    memory_lib,
    transport_lib,
    control_lib,
    link_lib,
    share_lib,
    engine_lib,
    rc_lib,
  ],
  dependencies: [api_needs, engine_dep],
  link_args: [
    '-Wl,-Bsymbolic',
    '-Wl,--version-script=' + meson.current_source_dir() / 'libmrc-core.map',
    # Its threads may outlive a dlclose.
    '-Wl,-z,nodelete',
  ],
  link_depends: 'libmrc-core.map',
  soversion: '0',
  install: true,
)

mrc_lib = shared_library(
  'mrc',
  'context.cc',
  'cq.cc',
  'ctl/common.cc',
  'ctl/device.cc',
  'ctl/endpoint.cc',
  'ctl/ev_events.cc',
  'ctl/ev_profile.cc',
  'ctl/profiles.cc',
  'extensions.cc',
  'hint.cc',
  'qp.cc',
  link_with: core_lib,
  dependencies: api_needs,
  link_args: '-Wl,--version-script=' + meson.current_source_dir() / 'libmrc.map',
  link_depends: 'libmrc.map',
  soversion: '1',
  install: true,
  install_rpath: '$ORIGIN',
)
