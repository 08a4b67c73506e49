# White-box tests. They call lib/heap/heap.h directly, and libc serves their own allocations.

# What the fuzzers share with the tests.
heap_test_support = \
	tests/heap/support/calls.c tests/heap/support/calls.h \
	tests/heap/support/check.c tests/heap/support/check.h \
	tests/heap/support/choices.h \
	tests/heap/support/kernel.c tests/heap/support/kernel.h \
	tests/heap/support/model.c tests/heap/support/model.h \
	tests/heap/support/require.h \
	tests/heap/support/world.c tests/heap/support/world.h \
	tests/system_calls.h
heap_test_base = $(core_sources) $(heap_test_support) \
	tests/heap/support/isolate.c tests/heap/support/isolate.h

heap_test_flags = -std=gnu11 $(WARNINGS) $(assertion_flags)
heap_test_wraps = -Wl,--wrap=syscall,--wrap=getpagesize \
	-Wl,--wrap=ph_address_space_end,--wrap=ph_address_entropy,--wrap=ph_coarse_now
heap_test_libraries = tests/heap/libbase.a -lcmocka -lpthread

check_LIBRARIES = tests/heap/libbase.a
tests_heap_libbase_a_SOURCES = $(heap_test_base)
tests_heap_libbase_a_CFLAGS = $(heap_test_flags)

heap_unit_tests = \
	tests/heap/allowance_test.c \
	tests/heap/prefault_test.c \
	tests/heap/probe_test.c \
	tests/heap/cache_test.c \
	tests/heap/drain_test.c \
	tests/heap/extent_test.c \
	tests/heap/remote_free_test.c \
	tests/heap/large_test.c \
	tests/heap/zero_test.c \
	tests/heap/limit_test.c \
	tests/heap/misuse_test.c \
	tests/heap/purge_test.c \
	tests/heap/region_test.c \
	tests/heap/space_test.c \
	tests/heap/span_test.c
heap_stress_tests = tests/heap/failure_test.c tests/heap/model_test.c tests/heap/thread_test.c \
	tests/heap/drain_race_test.c tests/heap/region_race_test.c tests/heap/takeover_test.c

heap_test_programs = tests/heap/units_test tests/heap/stress_test tests/heap/ubsan_test \
	tests/heap/tsan_test
check_PROGRAMS += $(heap_test_programs)
TESTS += $(heap_test_programs)

tests_heap_units_test_SOURCES = $(heap_unit_tests)
tests_heap_units_test_CFLAGS = $(heap_test_flags)
tests_heap_units_test_LDFLAGS = $(heap_test_wraps)
tests_heap_units_test_LDADD = $(heap_test_libraries)

tests_heap_stress_test_SOURCES = $(heap_stress_tests)
tests_heap_stress_test_CFLAGS = $(heap_test_flags)
tests_heap_stress_test_LDFLAGS = $(heap_test_wraps)
tests_heap_stress_test_LDADD = $(heap_test_libraries)

tests_heap_ubsan_test_SOURCES = $(heap_test_base) $(policy_tests) $(os_tests) $(heap_unit_tests) \
	$(heap_stress_tests)
tests_heap_ubsan_test_CFLAGS = $(heap_test_flags) -fsanitize=undefined -fno-sanitize-recover=all
tests_heap_ubsan_test_LDFLAGS = $(heap_test_wraps)
tests_heap_ubsan_test_LDADD = -lcmocka -lpthread

check_LIBRARIES += tests/heap/libinstrumented.a
tests_heap_libinstrumented_a_SOURCES = $(core_sources)
tests_heap_libinstrumented_a_CFLAGS = $(heap_test_flags) -fsanitize=thread

# Only the tests in which threads run at the same time.
tests_heap_tsan_test_SOURCES = $(heap_test_support) tests/heap/support/isolate.c \
	tests/os/lock_test.c tests/heap/drain_race_test.c tests/heap/region_race_test.c \
	tests/heap/takeover_test.c tests/heap/thread_test.c
tests_heap_tsan_test_CFLAGS = $(heap_test_flags) -fsanitize=thread
tests_heap_tsan_test_LDFLAGS = $(heap_test_wraps)
tests_heap_tsan_test_LDADD = tests/heap/libinstrumented.a -lcmocka -lpthread

# It replaces the background thread's functions, and so has a program of its own.
check_PROGRAMS += tests/heap/idle_test
TESTS += tests/heap/idle_test
tests_heap_idle_test_SOURCES = tests/heap/idle_test.c lib/heap/idle.c
tests_heap_idle_test_CFLAGS = $(heap_test_flags)
tests_heap_idle_test_LDFLAGS = $(heap_test_wraps)
tests_heap_idle_test_LDADD = $(heap_test_libraries)
