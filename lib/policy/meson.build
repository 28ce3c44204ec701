policy_needs = [transport_dep]
policy_lib = static_library(
  'mrc_policy',
  'ev_values.cc',
  'steering.cc',
  dependencies: policy_needs,
)
policy_dep = declare_dependency(link_with: policy_lib, dependencies: policy_needs)
