message_lib = static_library(
  'mrc_message',
  'channel.cc',
  'credit.cc',
  'receiver.cc',
  'receives.cc',
  'reply_wait.cc',
  'sender.cc',
  'server.cc',
  'windows.cc',
  dependencies: transport_dep,
)
message_dep = declare_dependency(link_with: message_lib, dependencies: transport_dep)
