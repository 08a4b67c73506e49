# White-box tests. They call lib/heap/heap.h directly, and libc serves their own allocations.

# What the fuzzers share with the tests.
heap_test_support = \
	tests/heap/support/calls.c tests/heap/support/calls.h \
	tests/heap/support/check.c tests/heap/support/check.h \
	tests/heap/support/choices.h \
	tests/heap/support/kernel.c tests/heap/support/kernel.h \
	tests/heap/support/model.c tests/heap/support/model.h \
	tests/heap/support/require.h \
	tests/heap/support/world.c tests/heap/support/world.h
heap_test_base = $(core_sources) $(heap_test_support) \
	tests/heap/support/isolate.c tests/heap/support/isolate.h

heap_test_flags = -std=gnu11 $(WARNINGS)
heap_test_wraps = -Wl,--wrap=syscall,--wrap=getpagesize \
	-Wl,--wrap=ph_address_space_end,--wrap=ph_address_entropy
heap_test_libraries = tests/heap/libbase.a -lcmocka -lpthread

check_LIBRARIES = tests/heap/libbase.a
tests_heap_libbase_a_SOURCES = $(heap_test_base)
tests_heap_libbase_a_CFLAGS = $(heap_test_flags)

check_PROGRAMS += tests/heap/model_test
TESTS += tests/heap/model_test
tests_heap_model_test_CFLAGS = $(heap_test_flags)
tests_heap_model_test_LDFLAGS = $(heap_test_wraps)
tests_heap_model_test_LDADD = $(heap_test_libraries)
