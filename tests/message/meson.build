# These are compiled into engine_test, whose fixtures they use.
rc_model = files('rc_model.cc')
message_tests = rc_model + files(
  'datagram_test.cc',
  'fetch_test.cc',
  'rc_random_test.cc',
  'reply_wait_test.cc',
  'send_test.cc',
  'shared_receives_test.cc',
  'windows_test.cc',
)
