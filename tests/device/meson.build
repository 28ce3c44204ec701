# These are compiled into engine_test, whose fixtures they use.
device_tests = files('device_test.cc')
