# Weak links and finalizers beside bdwgc. `make bench-weak` builds and runs it.

EXTRA_PROGRAMS += bench/weak/run
CLEANFILES += bench/weak/run
bench_weak_run_SOURCES = bench/weak/run.c
bench_weak_run_CFLAGS = -std=gnu11 $(WARNINGS)
bench_weak_run_LDADD = -lgc

.PHONY: bench-weak
bench-weak: all bench/weak/run
	bench/weak/run shim/libgc/.libs
