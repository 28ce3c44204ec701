# Part of libmrc-verbs, whose functions it calls.
cm_lib = static_library(
  'mrc_cm',
  'addresses.cc',
  'call.cc',
  'channels.cc',
  'connection.cc',
  'devices.cc',
  'endpoints.cc',
  'id_calls.cc',
  'manager.cc',
  'proxy.cc',
  'queues.cc',
  dependencies: [api_needs, dependency('librdmacm').partial_dependency(compile_args: true, includes: true)],
)
