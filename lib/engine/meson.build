engine_needs = [policy_dep]
engine_lib = static_library(
  'mrc_engine',
  'completion_queue.cc',
  'endpoint_service.cc',
  'engine.cc',
  'engine_control.cc',
  'engine_qps.cc',
  'probe_runner.cc',
  dependencies: engine_needs,
)
engine_dep = declare_dependency(link_with: engine_lib, dependencies: engine_needs)
