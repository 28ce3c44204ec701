fuzz_targets = {
  'Frames': {'sources': ['frames.cc'], 'needs': [fabric_dep, dependency('zlib')]},
  'Engine': {'sources': ['engine.cc', 'engine_steps.cc', 'forgery.cc', 'watched_qp.cc', rc_model], 'needs': [sim_dep]},
  'Settings': {'sources': ['settings.cc', 'stored_policy.cc'], 'needs': [sim_program_dep]},
  'Channel': {'sources': ['channel.cc'], 'needs': [perf_dep]},
  'Capture': {'sources': ['capture.cc'], 'needs': [conform_dep]},
}

# In two, so that the sanitizers' build in CI need not compile the tools.
foreach test_name, names : {'fuzz': ['Frames', 'Engine', 'Settings'], 'fuzz_tools': ['Channel', 'Capture']}
  sources = []
  needs = []
  symbols = []
  foreach name : names
    sources += fuzz_targets[name]['sources']
    needs += fuzz_targets[name]['needs']
    symbols += 'k@0@Target'.format(name)
  endforeach
  test(
    test_name,
    executable(
      test_name + '_test',
      'quick_pass.cc',
      sources,
      cpp_args: [
        '-O0',
        '-DMRC_TARGETS=' + ','.join(symbols),
        '-DMRC_SAVED_INPUT="@0@"'.format(meson.current_build_dir() / test_name + '.failure'),
      ],
      dependencies: [packet_builder_dep, needs],
    ),
    workdir: meson.project_source_root(),
    timeout: 300,
  )
endforeach

# In the build of tools/fuzz.sh.
if '-fsanitize=fuzzer-no-link' in get_option('cpp_args')
  foreach name, target : fuzz_targets
    executable(
      name.to_lower() + '_fuzzer',
      'libfuzzer_main.cc',
      target['sources'],
      cpp_args: '-DMRC_TARGET=k@0@Target'.format(name),
      link_args: '-fsanitize=fuzzer',
      dependencies: [packet_builder_dep, target['needs']],
    )
  endforeach
endif
