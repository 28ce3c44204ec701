memory_needs = [base_dep]
memory_lib = static_library(
  'mrc_memory',
  'placement.cc',
  dependencies: memory_needs,
)
memory_dep = declare_dependency(link_with: memory_lib, dependencies: memory_needs)
