transport_lib = static_library(
  'mrc_transport',
  'delivery.cc',
  'handshake.cc',
  'held_packets.cc',
  'loss_detector.cc',
  'peer.cc',
  'qp.cc',
  'read_ahead.cc',
  'requester_replies.cc',
  'requester_send.cc',
  'requester_timers.cc',
  'responder.cc',
  'retry_timer.cc',
  'send_queue.cc',
  dependencies: [path_dep, congestion_dep, memory_dep],
)
transport_dep = declare_dependency(link_with: transport_lib, dependencies: [path_dep, congestion_dep, memory_dep])
