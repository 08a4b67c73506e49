# Regions beside other ways to free many blocks. Only `make bench-regions` builds this.

EXTRA_PROGRAMS += bench/regions/run
CLEANFILES += bench/regions/run
bench_regions_run_SOURCES = bench/regions/run.cpp
bench_regions_run_LDADD = libphalloc.la -lbenchmark -ldl
bench_regions_run_LDFLAGS = -no-install

.PHONY: bench-regions
bench-regions: all bench/regions/run
