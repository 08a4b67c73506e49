# Counts that must not grow: budgets.txt.

EXTRA_DIST += tests/budgets/budget.sh tests/budgets/budgets.txt
test_scripts += tests/budgets/instructions_test.sh tests/budgets/sharing_test.sh \
	tests/budgets/start_up_test.sh

check_PROGRAMS += tests/budgets/fast_paths
tests_budgets_fast_paths_SOURCES = tests/budgets/fast_paths.cc
tests_budgets_fast_paths_CXXFLAGS = $(subject_cxx_flags) -fno-plt

check_PROGRAMS += tests/budgets/start_up
tests_budgets_start_up_CFLAGS = $(subject_flags)

check_LTLIBRARIES += tests/budgets/empty.la
tests_budgets_empty_la_LDFLAGS = $(module_link) -Wl,-z,now

# The recorder takes the place of the sanitizer's library.
check_PROGRAMS += tests/budgets/sharing
tests_budgets_sharing_SOURCES = tests/budgets/sharing.c \
	tests/budgets/recorder.c tests/budgets/recorder.h $(heap_test_support)
tests_budgets_sharing_CFLAGS = $(heap_test_flags)
tests_budgets_sharing_LDFLAGS = $(heap_test_wraps)
tests_budgets_sharing_LDADD = tests/heap/libinstrumented.a -lpthread
