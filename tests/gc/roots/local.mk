# Roots.
check_PROGRAMS += tests/gc/roots/units_test
TESTS += tests/gc/roots/units_test
tests_gc_roots_units_test_SOURCES = tests/gc/roots/control_group_test.c tests/gc/roots/pages_test.c \
	tests/gc/roots/requests_test.c tests/gc/roots/text_test.c tests/heap/support/isolate.c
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
	tests/gc/roots/aio.c tests/gc/roots/io_uring.c tests/gc/roots/kernel.c \
	tests/gc/roots/memory.c tests/gc/roots/places.c \
	tests/gc/roots/places.h tests/gc/roots/stacks.c
tests_gc_roots_probes_CFLAGS = $(subject_flags)
tests_gc_roots_probes_LDFLAGS = $(subject_link)
tests_gc_roots_probes_LDADD = $(subject_support) libphalloc.la

check_PROGRAMS += tests/gc/roots/ring_server
tests_gc_roots_ring_server_SOURCES = $(probe_sources) tests/gc/roots/ring_server.c
tests_gc_roots_ring_server_CFLAGS = $(subject_flags)
tests_gc_roots_ring_server_LDFLAGS = $(subject_link)
tests_gc_roots_ring_server_LDADD = $(subject_support) libphalloc.la -luring
