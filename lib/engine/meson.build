engine_needs = [message_dep, policy_dep]
engine_lib = static_library(
  'mrc_engine',
  'active_qps.cc',
  'carrier_tracker.cc',
  'completion_queue.cc',
  'datagram_port.cc',
  'datagram_sender.cc',
  'dispatcher.cc',
  'endpoint_service.cc',
  'engine.cc',
  'path_monitor.cc',
  'peer_policy.cc',
  'probe_runner.cc',
  'qp_table.cc',
  'reporter.cc',
  dependencies: engine_needs,
)
engine_dep = declare_dependency(link_with: engine_lib, dependencies: engine_needs)
