# The marker, the cycle and the C API.
check_PROGRAMS += tests/gc/marker_test tests/gc/mutator
TESTS += tests/gc/marker_test
tests_gc_marker_test_SOURCES = tests/gc/table_test.c tests/os/pointer_filter_test.c tests/mark/mark_test.c \
	tests/mark/table_sync_test.c tests/gc/contention_test.c \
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

# Stopping threads.
check_PROGRAMS += tests/gc/threads/threads_test
TESTS += tests/gc/threads/threads_test
tests_gc_threads_threads_test_SOURCES = \
	tests/gc/may_trace.h \
	tests/gc/threads/fuse_server.c tests/gc/threads/fuse_server.h \
	tests/gc/threads/fuse_test.c \
	tests/gc/threads/thread_state_test.c \
	tests/gc/threads/refusal_test.c \
	tests/gc/threads/restart_test.c \
	tests/gc/threads/stop_test.c \
	tests/gc/threads/stub_test.c \
	tests/gc/threads/support.c tests/gc/threads/support.h \
	tests/heap/support/isolate.c
tests_gc_threads_threads_test_CFLAGS = $(heap_test_flags) -fexceptions
tests_gc_threads_threads_test_LDFLAGS = $(internals_link) \
	-Wl,--wrap=ph_fuse_request_of,--wrap=ph_registers_get,--wrap=ph_register_transfer,--wrap=makecontext
# The archive is one object, within which no call could be wrapped.
tests_gc_threads_threads_test_DEPENDENCIES = $(internals_objects)
tests_gc_threads_threads_test_LDADD = $(internals_objects) -lcmocka -lpthread

# Roots.
check_PROGRAMS += tests/gc/roots/units_test
TESTS += tests/gc/roots/units_test
tests_gc_roots_units_test_SOURCES = tests/gc/roots/pages_test.c tests/gc/roots/text_test.c \
	tests/heap/support/isolate.c
tests_gc_roots_units_test_CFLAGS = $(heap_test_flags)
tests_gc_roots_units_test_LDFLAGS = $(internals_link)
tests_gc_roots_units_test_LDADD = $(internals_libraries)

check_PROGRAMS += tests/gc/roots/mangling_test
TESTS += tests/gc/roots/mangling_test
tests_gc_roots_mangling_test_SOURCES = tests/gc/roots/mangling_test.c tests/heap/support/isolate.c
tests_gc_roots_mangling_test_CFLAGS = $(heap_test_flags)
tests_gc_roots_mangling_test_LDFLAGS = $(internals_link) -Wl,--wrap=_setjmp
tests_gc_roots_mangling_test_LDADD = $(internals_libraries)

test_scripts += tests/gc/roots/probes_test.sh
check_PROGRAMS += tests/gc/roots/probes
tests_gc_roots_probes_SOURCES = $(probe_sources) tests/gc/roots/forms.c tests/gc/roots/guards.c \
	tests/gc/roots/kernel.c tests/gc/roots/memory.c tests/gc/roots/places.c \
	tests/gc/roots/places.h tests/gc/roots/stacks.c
tests_gc_roots_probes_CFLAGS = $(subject_flags)
tests_gc_roots_probes_LDFLAGS = $(subject_link)
tests_gc_roots_probes_LDADD = $(subject_support) libphalloc.la

# The leak report.
check_PROGRAMS += tests/gc/leaks/stacks_test
TESTS += tests/gc/leaks/stacks_test
tests_gc_leaks_stacks_test_CFLAGS = -fomit-frame-pointer
tests_gc_leaks_stacks_test_LDFLAGS = $(internals_link)
tests_gc_leaks_stacks_test_LDADD = $(internals_libraries)

check_PROGRAMS += tests/gc/leaks/allocation_sites_test
TESTS += tests/gc/leaks/allocation_sites_test
tests_gc_leaks_allocation_sites_test_LDFLAGS = $(internals_link)
tests_gc_leaks_allocation_sites_test_LDADD = $(internals_libraries)

test_scripts += tests/gc/leaks/report_test.sh
check_PROGRAMS += tests/gc/leaks/leaky tests/gc/leaks/leaky_new tests/gc/leaks/leaky_static
tests_gc_leaks_leaky_CFLAGS = $(subject_flags) -g
tests_gc_leaks_leaky_LDFLAGS = $(subject_link)
tests_gc_leaks_leaky_new_SOURCES = tests/gc/leaks/leaky_new.cc
tests_gc_leaks_leaky_new_CXXFLAGS = $(subject_cxx_flags)
tests_gc_leaks_leaky_new_LDFLAGS = $(subject_link)
tests_gc_leaks_leaky_static_SOURCES =
tests_gc_leaks_leaky_static_DEPENDENCIES = $(tests_gc_leaks_leaky_static_LDADD)
tests_gc_leaks_leaky_static_LDFLAGS = $(internals_link)
tests_gc_leaks_leaky_static_LDADD = $(tests_gc_leaks_leaky_OBJECTS) libphalloc.la

leaking_plugin_link = -module -shared -avoid-version -rpath /nowhere -Wl,--build-id
check_LTLIBRARIES += tests/gc/leaks/first.la tests/gc/leaks/second.la
tests_gc_leaks_first_la_SOURCES = tests/gc/leaks/plugin.c
tests_gc_leaks_first_la_CFLAGS = $(subject_flags)
tests_gc_leaks_first_la_LDFLAGS = $(leaking_plugin_link)
tests_gc_leaks_second_la_SOURCES = tests/gc/leaks/plugin.c
tests_gc_leaks_second_la_CFLAGS = $(subject_flags) -DSECOND
tests_gc_leaks_second_la_LDFLAGS = $(leaking_plugin_link)

# The barriers.
test_scripts += tests/gc/barriers/none_test.sh tests/gc/barriers/snapshot_test.sh \
	tests/gc/barriers/dirty_pages_test.sh tests/gc/barriers/generations_test.sh
EXTRA_DIST += tests/gc/modes.sh tests/gc/barriers/suite.sh
check_PROGRAMS += tests/gc/barriers/supports tests/gc/barriers/probes
tests_gc_barriers_probes_SOURCES = $(probe_sources) tests/gc/roots/places.c \
	lib/os/vm/mangling.c \
	tests/gc/barriers/combinations.c tests/gc/barriers/combinations.h \
	tests/gc/barriers/combinations_kernel.c tests/gc/barriers/combinations_memory.c \
	tests/gc/barriers/copying.c \
	tests/gc/barriers/game.c tests/gc/barriers/game.h \
	tests/gc/barriers/holders.c \
	tests/gc/barriers/hazards.c \
	tests/gc/barriers/marker_process.c \
	tests/gc/barriers/hiding.c \
	tests/gc/barriers/pacing.c \
	tests/gc/barriers/tracking.c \
	tests/gc/barriers/unmapping.c \
	tests/gc/barriers/disruptions.c tests/gc/barriers/disruptions.h
tests_gc_barriers_probes_CFLAGS = $(subject_flags)
tests_gc_barriers_probes_LDFLAGS = $(subject_link)
tests_gc_barriers_probes_LDADD = $(subject_support) libphalloc.la
