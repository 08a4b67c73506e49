check_PROGRAMS += tests/os/output_test
TESTS += tests/os/output_test
tests_os_output_test_LDFLAGS = $(internals_link)
tests_os_output_test_LDADD = $(internals_libraries)
