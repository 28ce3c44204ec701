os_needs = [base_dep, threads_dep, dependency('libmnl')]
os_lib = static_library(
  'mrc_os',
  'doorbell.cc',
  'process_lock.cc',
  'rtnetlink.cc',
  'runtime_folder.cc',
  'sleeper.cc',
  dependencies: os_needs,
)
os_dep = declare_dependency(link_with: os_lib, dependencies: os_needs)

# For programs, as a library must leave their signals alone.
interrupt_dep = declare_dependency(link_with: static_library('mrc_interrupt', 'interrupt.cc', dependencies: base_dep))
