fake_libibverbs = shared_library(
  'ibverbs',
  'fake_libibverbs.c',
  dependencies: ibverbs_dep.partial_dependency(compile_args: true, includes: true),
  soversion: '1',
)

fake_librdmacm = shared_library('rdmacm', 'fake_librdmacm.c', c_args: '-Wno-missing-field-initializers', soversion: '1')

test(
  'api_foreign',
  executable('api_foreign_test', 'foreign_test.cc', include_directories: lib_inc, dependencies: api_rig_dep),
  depends: [fake_libibverbs, fake_librdmacm],
  env: {'LD_LIBRARY_PATH': meson.current_build_dir()},
)
