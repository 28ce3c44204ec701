engine_lib = static_library(
  'mrc_engine',
  'borrowed_ports.cc',
  'completion_queue.cc',
  'control_agent.cc',
  'device.cc',
  'device_qp.cc',
  'endpoint_service.cc',
  'engine.cc',
  'engine_control.cc',
  'engine_qps.cc',
  'fault_handler.cc',
  'gpu_access.cc',
  'probe_desk.cc',
  'unmap_watcher.cc',
  'worker.cc',
  dependencies: [transport_dep, share_dep, threads_dep],
)
engine_dep = declare_dependency(link_with: engine_lib, dependencies: [transport_dep, share_dep, threads_dep])
