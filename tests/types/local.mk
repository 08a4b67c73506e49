# Typed blocks, and moving them.
test_scripts += tests/types/types_test.sh
check_PROGRAMS += tests/types/graphs tests/types/api
tests_types_graphs_CFLAGS = $(subject_flags)
tests_types_graphs_LDFLAGS = $(subject_link)
tests_types_graphs_LDADD = libphalloc.la
tests_types_api_CFLAGS = $(subject_flags)
tests_types_api_LDFLAGS = $(subject_link)
tests_types_api_LDADD = libphalloc.la -lcmocka
