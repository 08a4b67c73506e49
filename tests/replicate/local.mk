# Replication, and the collection of groups.
replicate_scripts = tests/replicate/group_test.sh tests/replicate/stream_test.sh
EXTRA_DIST += $(replicate_scripts) tests/replicate/link.py

if COMMAND
check_PROGRAMS += tests/replicate/crash_test tests/replicate/web
TESTS += $(replicate_scripts) tests/replicate/crash_test
endif

tests_replicate_crash_test_SOURCES = $(persist_test_support) $(replication_sources) \
	tests/persist/support/collections.c tests/persist/support/disk.c \
	tests/persist/support/graph.c tests/persist/support/heaps.c \
	tests/replicate/member_test.c \
	tests/replicate/pages.c tests/replicate/pages.h \
	tests/replicate/receive_test.c
tests_replicate_crash_test_CFLAGS = $(heap_test_flags) -fno-builtin
tests_replicate_crash_test_LDFLAGS = $(internals_link) -Wl,--wrap=syscall
tests_replicate_crash_test_LDADD = $(internals_libraries)

tests_replicate_web_CFLAGS = $(subject_flags)
tests_replicate_web_LDFLAGS = -no-install
tests_replicate_web_LDADD = libphalloc.la
