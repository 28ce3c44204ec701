test(
  'config',
  executable(
    'config_test',
    'config_file_test.cc',
    'environment_test.cc',
    cpp_args: '-DMRC_EXAMPLES="@0@"'.format(meson.project_source_root() / 'examples'),
    dependencies: [test_dep, config_dep],
  ),
)
