check_PROGRAMS += tests/observe/report_test
TESTS += tests/observe/report_test
tests_observe_report_test_LDFLAGS = $(internals_link)
tests_observe_report_test_LDADD = $(internals_libraries)

test_scripts += tests/observe/exit_test.sh
