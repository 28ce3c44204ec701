fake_libibverbs = shared_library(
  'ibverbs',
  'fake_libibverbs.c',
  dependencies: ibverbs_dep.partial_dependency(compile_args: true, includes: true),
  soversion: '1',
)

test(
  'api_foreign',
  executable('api_foreign_test', 'foreign_test.cc', include_directories: lib_inc, dependencies: api_rig_dep),
  depends: fake_libibverbs,
  env: {'LD_LIBRARY_PATH': meson.current_build_dir()},
)
