# The marker, the cycle and the C API.
check_PROGRAMS += tests/gc/marker_test tests/gc/mutator
TESTS += tests/gc/marker_test
tests_gc_marker_test_SOURCES = tests/gc/table_test.c tests/os/pointer_filter_test.c tests/mark/mark_test.c \
	tests/mark/table_sync_test.c tests/mark/candidates_test.c tests/gc/contention_test.c \
	tests/gc/rounds_test.c tests/gc/planner_test.c tests/gc/suspension_test.c \
	tests/heap/support/isolate.c
tests_gc_marker_test_CFLAGS = $(heap_test_flags)
tests_gc_marker_test_LDFLAGS = $(internals_link)
tests_gc_marker_test_LDADD = $(internals_libraries)

test_scripts += tests/gc/cycles_test.sh
tests_gc_mutator_CFLAGS = $(subject_flags)
tests_gc_mutator_LDFLAGS = $(subject_link)
tests_gc_mutator_LDADD = libphalloc.la

probe_sources = tests/gc/probe.c tests/gc/probe.h tests/gc/paced.c tests/gc/paced.h

# tests/gc/roots/probes_test.sh runs these.
check_PROGRAMS += tests/gc/probes
tests_gc_probes_SOURCES = $(probe_sources) tests/gc/footprint.c tests/gc/out_of_memory.c \
	tests/gc/signals.c
tests_gc_probes_CFLAGS = $(subject_flags)
tests_gc_probes_LDFLAGS = $(subject_link)
tests_gc_probes_LDADD = $(subject_support) libphalloc.la

check_PROGRAMS += tests/gc/api_test
TESTS += tests/gc/api_test
tests_gc_api_test_CFLAGS = -fno-builtin
tests_gc_api_test_LDFLAGS = -no-install -pthread
tests_gc_api_test_LDADD = libphalloc.la -lcmocka

include tests/gc/threads/local.mk
include tests/gc/roots/local.mk
include tests/gc/leaks/local.mk
include tests/gc/barriers/local.mk
include tests/gc/probation/local.mk
include tests/gc/weak/local.mk
