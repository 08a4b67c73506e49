check_PROGRAMS += tests/os/output_test
TESTS += tests/os/output_test
tests_os_output_test_LDFLAGS = $(internals_link)
tests_os_output_test_LDADD = $(internals_libraries)

os_tests = tests/os/lock_test.c tests/os/memory_test.c

check_PROGRAMS += tests/os/kernel_calls_test
TESTS += tests/os/kernel_calls_test
tests_os_kernel_calls_test_SOURCES = $(os_tests)
tests_os_kernel_calls_test_CFLAGS = $(heap_test_flags)
tests_os_kernel_calls_test_LDFLAGS = $(heap_test_wraps)
tests_os_kernel_calls_test_LDADD = $(heap_test_libraries)

check_PROGRAMS += tests/os/objects_test
TESTS += tests/os/objects_test
tests_os_objects_test_SOURCES = tests/os/objects_test.c tests/heap/support/isolate.c
tests_os_objects_test_CFLAGS = $(heap_test_flags)
tests_os_objects_test_LDFLAGS = $(internals_link) -Wl,--wrap=dl_iterate_phdr
tests_os_objects_test_LDADD = $(internals_libraries)
