map_test = executable('map_test', 'map_test.cc', dependencies: [test_dep, device_dep, ctl_dep])
test('map', map_test, timeout: 300)
test(
  'map_many_seeds',
  map_test,
  args: ['--gtest_also_run_disabled_tests', '--gtest_filter=*DISABLED_*'],
  suite: 'long',
  timeout: 1800,
)

test(
  'ctl_api',
  executable('ctl_api_test', 'ctl_rig.cc', 'profiles_test.cc', 'running_test.cc', dependencies: api_rig_dep),
  # On a disk, each change of policy waits for a flush.
  env: import('fs').is_dir('/dev/shm') ? {'TEST_TMPDIR': '/dev/shm/'} : {},
  timeout: 300,
)

# Transfers keep two cores busy.
ctl_environment = {
  'MRC_CTL': mrc_ctl.full_path(),
  'MRC_CONTROLLER': controller_example.full_path(),
  'MRC_PERF': mrc_perf.full_path(),
  'MRC_EXAMPLES': meson.project_source_root() / 'examples',
  'MRC_HAS_DPDK': has_dpdk ? '1' : '',
  'PYTHONDONTWRITEBYTECODE': '1',
}
test(
  'mrc_ctl',
  find_program('commands_test.py'),
  env: ctl_environment,
  suite: 'system',
  depends: [mrc_ctl, controller_example, mrc_perf, get_variable('dpdk_module', [])],
  is_parallel: false,
  timeout: 600,
)
test(
  'mrc_ctl_users',
  find_program('users_test.py'),
  env: ctl_environment + {'MRC_BUILD': meson.project_build_root()},
  suite: 'system',
  depends: [mrc_ctl, mrc_perf],
  is_parallel: false,
  timeout: 300,
)
if is_variable('mrc_lab')
  test(
    'mrc_ctl_lab',
    find_program('lab_test.py'),
    env: ctl_environment + {'MRC_LAB': mrc_lab.full_path()},
    suite: 'lab',
    depends: [mrc_ctl, controller_example, mrc_perf, mrc_lab],
    is_parallel: false,
    timeout: 600,
  )
endif
