# Alone in its folder, so that LD_LIBRARY_PATH can put it in the driver's place.
cuda_double = shared_library(
  'cuda',
  'entry_points.cc',
  'machine.cc',
  'virtual_memory.cc',
  'work.cc',
  include_directories: [lib_inc, include_directories('../..')],
  dependencies: [absl_deps, threads_dep],
  cpp_args: '-O1',
  link_args: '-Wl,--exclude-libs,ALL',
  soversion: '1',
)
cuda_double_env = environment()
cuda_double_env.prepend('LD_LIBRARY_PATH', meson.current_build_dir())
