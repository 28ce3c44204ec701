message_needs = [transport_dep]
message_lib = static_library(
  'mrc_message',
  'rc_credit.cc',
  'rc_layer.cc',
  'rc_receiver.cc',
  'reply_wait.cc',
  dependencies: message_needs,
)
message_dep = declare_dependency(link_with: message_lib, dependencies: message_needs)
