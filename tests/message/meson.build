# These are compiled into engine_test, whose fixtures they use.
message_tests = files('rc_layer_test.cc', 'rc_random_test.cc', 'reply_wait_test.cc')
