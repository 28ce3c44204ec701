soak = executable(
  'soak',
  'connection.cc',
  'footprint.cc',
  'main.cc',
  'peer.cc',
  'queues.cc',
  'supervisor.cc',
  include_directories: lib_inc,
  dependencies: [api_rig_dep, absl_deps],
)

soak_script = find_program('soak.sh')
foreach link : ['local', 'udp']
  # In so short a run, pools are still filling.
  test(
    'soak_' + link,
    soak_script,
    args: [soak, link, '--seconds', '3', '--allow-kib', '8192'],
    timeout: 300,
  )
  test('soak_long_' + link, soak_script, args: [soak, link], suite: 'long', timeout: 1800)
endforeach
test('soak_sabotage', find_program('sabotage_test.sh'), args: soak, suite: 'long', timeout: 300)
