fabric_lib = static_library(
  'mrc_fabric',
  'fault.cc',
  'fault_injector.cc',
  'forwarding.cc',
  'part.cc',
  'quantity.cc',
  dependencies: [wire_dep],
)
fabric_dep = declare_dependency(link_with: fabric_lib, dependencies: [wire_dep])
