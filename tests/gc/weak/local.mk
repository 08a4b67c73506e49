test_scripts += tests/gc/weak/weak_test.sh
check_PROGRAMS += tests/gc/weak/probes
tests_gc_weak_probes_SOURCES = $(probe_sources) tests/gc/weak/cases.c tests/gc/weak/graphs.c \
	tests/gc/weak/model.c tests/gc/weak/model.h
tests_gc_weak_probes_CFLAGS = $(subject_flags)
tests_gc_weak_probes_LDFLAGS = $(subject_link)
tests_gc_weak_probes_LDADD = $(subject_support) libphalloc.la

check_PROGRAMS += examples/lisp
examples_lisp_CFLAGS = -std=gnu11 $(WARNINGS)
examples_lisp_LDFLAGS = -no-install
examples_lisp_LDADD = libphalloc.la
EXTRA_DIST += examples/tour.lisp
