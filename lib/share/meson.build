share_lib = static_library(
  'mrc_share',
  'answer_check.cc',
  'call.cc',
  'controller.cc',
  'ev_values.cc',
  'event_log.cc',
  'other_users.cc',
  'policy_rules.cc',
  'state_folder.cc',
  'steering.cc',
  dependencies: [link_dep, transport_dep],
)
share_dep = declare_dependency(link_with: share_lib, dependencies: [link_dep, transport_dep])
