check_PROGRAMS += tests/api/api_test
TESTS += tests/api/api_test
tests_api_api_test_CFLAGS = -fno-builtin
tests_api_api_test_LDFLAGS = -no-install
tests_api_api_test_LDADD = libphalloc.la -lcmocka
