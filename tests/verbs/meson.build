# These are compiled into api_test, whose fixtures they use.
verbs_api_tests = files('cm_test.cc', 'cq_test.cc', 'messages_test.cc', 'qp_test.cc', 'regions_newer_test.cc', 'verbs_end.cc')

by_handle = executable('by_handle', 'by_handle.c', dependencies: [ibverbs_dep, dl_dep])
test('mrc_run', find_program('run_test.sh'), args: [mrc_run, write_example], timeout: 120)
test('verbs_dlopen', find_program('dlopen_test.sh'), args: [plugin_host, plugin_example, by_handle, verbs_lib])

foreach name, faults : {'': '', '_faults': 'plane3:blackhole,all:loss=0.5%'}
  test(
    'verbs_programs' + name,
    find_program('programs_test.sh'),
    args: [mrc_run, faults],
    timeout: 600,
  )
  if gloo_dep.found()
    test('gloo' + name, find_program('gloo_test.sh'), args: [mrc_run, gloo_example, faults], timeout: 600)
  endif
endforeach

middleware = ['perftest', 'examples', 'ucx', 'libfabric', 'openmpi', 'mpich']
lossy = 'plane3:blackhole,all:loss=0.5%'
test('middleware', find_program('middleware_test.sh'), args: [mrc_run, 'udp', lossy, middleware], is_parallel: false, timeout: 600)
foreach link : ['local', 'udp']
  foreach name, faults : {'': '', '_faults': lossy}
    test(
      'middleware_' + link + name,
      find_program('middleware_test.sh'),
      args: [mrc_run, link, faults, middleware, 'qperf', 'hpcc'],
      suite: 'long',
      is_parallel: false,
      timeout: 3600,
    )
  endforeach
endforeach

if gloo_dep.found() and is_variable('mrc_lab')
  test(
    'gloo_lab',
    find_program('gloo_lab_test.sh'),
    args: [mrc_run, gloo_example, mrc_lab],
    suite: 'lab',
    is_parallel: false,
    timeout: 300,
  )
endif
