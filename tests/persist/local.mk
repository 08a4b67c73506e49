persist_test_support = tests/heap/support/isolate.c tests/persist/support/files.h \
	tests/persist/support/filter.h

# The pager on a simulated disk.
check_PROGRAMS += tests/persist/pager_test
TESTS += tests/persist/pager_test
tests_persist_pager_test_SOURCES = $(persist_test_support) \
	tests/persist/pager/crash_test.c \
	tests/persist/pager/format_test.c \
	tests/persist/pager/migration_test.c \
	tests/persist/support/disk.c tests/persist/support/disk.h \
	tests/persist/support/scenario.c tests/persist/support/scenario.h \
	tests/persist/tables_test.c \
	tests/policies/persistence_test.c
tests_persist_pager_test_CFLAGS = $(heap_test_flags) \
	-DSAMPLES='"$(abs_srcdir)/tests/persist/samples"'
tests_persist_pager_test_LDFLAGS = $(internals_link) -Wl,--wrap=syscall
tests_persist_pager_test_LDADD = $(internals_libraries)

# The public functions.
check_PROGRAMS += tests/persist/api_test
TESTS += tests/persist/api_test
tests_persist_api_test_SOURCES = $(persist_test_support) \
	tests/persist/basics_test.c \
	tests/persist/changes_test.c \
	tests/persist/collector_test.c \
	tests/persist/damage_test.c \
	tests/persist/errors_test.c \
	tests/persist/full_test.c \
	tests/persist/locks_test.c \
	tests/persist/processes_test.c \
	tests/persist/readers_test.c \
	tests/persist/rollback_test.c \
	tests/persist/snapshots_test.c \
	tests/persist/space_test.c \
	tests/persist/support/heaps.c tests/persist/support/heaps.h \
	tests/persist/support/model.c tests/persist/support/model.h \
	tests/persist/support/mounts.c tests/persist/support/mounts.h \
	tests/persist/support/turns.h \
	tests/persist/threads_test.c
tests_persist_api_test_CFLAGS = $(subject_flags)
tests_persist_api_test_LDFLAGS = -no-install -pthread
tests_persist_api_test_LDADD = libphalloc.la -lcmocka

# Where heaps lie, also in a small address space. --wrap needs the library's separate objects.
check_PROGRAMS += tests/persist/placement_test
TESTS += tests/persist/placement_test
tests_persist_placement_test_SOURCES = $(persist_test_support) \
	tests/persist/placement_test.c \
	tests/persist/support/heaps.c
tests_persist_placement_test_CFLAGS = $(heap_test_flags) -fno-builtin
tests_persist_placement_test_LDFLAGS = $(internals_link) -Wl,--wrap=ph_address_space_end
tests_persist_placement_test_LDADD = $(internals_objects) -lcmocka -lpthread
tests_persist_placement_test_DEPENDENCIES = $(internals_objects)

# The slow collector against a model, and whole heaps on the simulated disk.
check_PROGRAMS += tests/persist/collection_test
TESTS += tests/persist/collection_test
tests_persist_collection_test_SOURCES = $(persist_test_support) \
	tests/persist/collect_crash_test.c \
	tests/persist/collect_online_test.c \
	tests/persist/collect_test.c \
	tests/persist/counts_test.c \
	tests/persist/recovery_test.c \
	tests/persist/misuse_test.c \
	tests/persist/support/collections.c tests/persist/support/collections.h \
	tests/persist/support/disk.c \
	tests/persist/support/graph.c tests/persist/support/graph.h \
	tests/persist/support/heaps.c
tests_persist_collection_test_CFLAGS = $(heap_test_flags) -fno-builtin
tests_persist_collection_test_LDFLAGS = $(internals_link) -Wl,--wrap=syscall
tests_persist_collection_test_LDADD = $(internals_libraries)

# PHALLOC_PERSIST, the examples, and a file that the first release wrote.
test_scripts += tests/persist/programs_test.sh
check_PROGRAMS += tests/persist/moments tests/persist/sample tests/persist/subject
check_PROGRAMS += examples/notes examples/settings examples/words
tests_persist_moments_CFLAGS = $(subject_flags)
tests_persist_moments_LDFLAGS = $(subject_link)
tests_persist_moments_LDADD = libphalloc.la
tests_persist_sample_CFLAGS = $(subject_flags)
tests_persist_sample_LDFLAGS = $(subject_link)
tests_persist_sample_LDADD = libphalloc.la
tests_persist_subject_CFLAGS = $(subject_flags)
tests_persist_subject_LDFLAGS = $(subject_link)
tests_persist_subject_LDADD = libphalloc.la
examples_notes_LDFLAGS = -no-install
examples_notes_LDADD = libphalloc.la
examples_settings_LDFLAGS = -no-install
examples_settings_LDADD = libphalloc.la -lcjson
examples_words_SOURCES = examples/words.cc
examples_words_CXXFLAGS = -std=gnu++17
examples_words_LDFLAGS = -no-install
examples_words_LDADD = libphalloc.la
EXTRA_DIST += tests/persist/version1.heap.gz tests/persist/samples/format1.heap.gz \
	tests/persist/samples/format2.heap.gz
