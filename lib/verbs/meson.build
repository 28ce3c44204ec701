verbs_lib = shared_library(
  'mrc-verbs',
  'async_events.cc',
  'cq.cc',
  'devices.cc',
  'mapping_calls.cc',
  'qp.cc',
  'queries.cc',
  'regions.cc',
  'regions_newer.cc',
  'request_builder.cc',
  'unsupported.cc',
  link_with: core_lib,
  dependencies: [api_needs, ibverbs_dep, dl_dep],
  link_args: [
    '-Wl,-Bsymbolic',
    # The engines' threads call into it, and may outlive a dlclose.
    '-Wl,-z,nodelete',
    # It calls libibverbs only through dlsym, yet must depend on it.
    '-Wl,--push-state,--no-as-needed,-libverbs,--pop-state',
    '-Wl,--version-script=' + meson.current_source_dir() / 'libmrc-verbs.map',
  ],
  link_depends: 'libmrc-verbs.map',
  install: true,
  install_rpath: '$ORIGIN',
)

# The order matters: a call of ibv_* goes to the first library that has it.
mrc_dep = declare_dependency(
  include_directories: public_inc,
  link_with: [verbs_lib, mrc_lib],
  dependencies: [ibverbs_dep],
)

import('pkgconfig').generate(
  name: 'mrc',
  description: 'The OCP MRC RDMA transport, in software',
  subdirs: ['.', 'mrc'],
  requires: 'libibverbs',
  libraries: [
    '-L${libdir}',
    get_option('prefix') == '/usr' ? [] : '-Wl,-rpath,${libdir}',
    # Kept even if only the program's other libraries call ibv_*.
    '-Wl,--push-state,--no-as-needed',
    '-lmrc-verbs',
    '-Wl,--pop-state',
    '-lmrc',
  ],
)
