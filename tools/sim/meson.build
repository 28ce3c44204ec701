sim_needs = declare_dependency(include_directories: include_directories('..'), dependencies: device_dep)
sim_lib = static_library(
  'mrc_sim',
  'event_queue.cc',
  'host.cc',
  'job.cc',
  'link_faults.cc',
  'network.cc',
  'sim_link.cc',
  'simulation.cc',
  'traffic.cc',
  dependencies: sim_needs,
)
sim_dep = declare_dependency(link_with: sim_lib, dependencies: sim_needs)

subdir('scenarios')

scenarios_from_bindir = run_command(
  'realpath',
  '-ms',
  '--relative-to=' + get_option('prefix') / get_option('bindir'),
  get_option('prefix') / scenario_folder,
  check: true,
).stdout().strip()
# No packet waits for this code, and it compiles faster unoptimised.
sim_program_lib = static_library(
  'mrc_sim_program',
  'program/catalogue.cc',
  'program/figures.cc',
  'program/html_report.cc',
  'program/ideal.cc',
  'program/json_report.cc',
  'program/options.cc',
  'program/run.cc',
  'program/scenario.cc',
  'program/scenario_tables.cc',
  'program/scores.cc',
  'program/text_report.cc',
  cpp_args: ['-O0', '-DMRC_SCENARIOS_FROM_BINDIR="@0@"'.format(scenarios_from_bindir)],
  dependencies: [console_dep, sim_dep, config_dep, html_dep, json_dep],
)
sim_program_dep = declare_dependency(link_with: sim_program_lib, dependencies: [sim_dep, config_dep])

mrc_sim = executable(
  'mrc_sim',
  'program/main.cc',
  cpp_args: '-O0',
  dependencies: sim_program_dep,
  link_depends: scenario_files,
  install: true,
)
