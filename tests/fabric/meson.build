test(
  'fabric',
  executable(
    'fabric_test',
    'fault_injector_test.cc',
    'fault_test.cc',
    'forwarding_test.cc',
    'quantity_test.cc',
    dependencies: [test_dep, fabric_dep, packet_builder_dep],
  ),
)
