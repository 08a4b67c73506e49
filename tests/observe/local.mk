check_PROGRAMS += tests/observe/report_test
TESTS += tests/observe/report_test
tests_observe_report_test_LDFLAGS = $(internals_link)
tests_observe_report_test_LDADD = $(internals_libraries)

test_scripts += tests/observe/exit_test.sh

if COMMAND
test_scripts += tests/observe/page_test.sh tests/observe/leak_verdict_test.sh
endif
test_scripts += tests/observe/profile_test.sh tests/observe/statistics_test.sh
EXTRA_DIST += tests/observe/subject.sh
check_PROGRAMS += tests/observe/subject
tests_observe_subject_CFLAGS = $(subject_flags) -g -fomit-frame-pointer
tests_observe_subject_LDFLAGS = -no-install
tests_observe_subject_LDADD = libphalloc.la -lpthread
