test_scripts += tests/gc/scope/scope_test.sh
check_PROGRAMS += tests/gc/scope/subject
tests_gc_scope_subject_SOURCES = tests/gc/scope/subject.c
tests_gc_scope_subject_CFLAGS = $(subject_flags)
tests_gc_scope_subject_LDFLAGS = $(subject_link)
tests_gc_scope_subject_LDADD = libphalloc.la -lcmocka -lpthread
