check_PROGRAMS += tests/base/options_test
TESTS += tests/base/options_test
tests_base_options_test_LDFLAGS = $(internals_link)
tests_base_options_test_LDADD = $(internals_libraries)

check_PROGRAMS += tests/base/manual_test
TESTS += tests/base/manual_test
tests_base_manual_test_LDADD = -lcmocka
