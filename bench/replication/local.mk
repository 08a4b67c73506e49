# The size of increments, and how far a standby is behind. `make bench-replication` runs it.

EXTRA_PROGRAMS += bench/replication/run
CLEANFILES += bench/replication/run
bench_replication_run_SOURCES = bench/replication/run.c
bench_replication_run_LDADD = libphalloc.la
bench_replication_run_LDFLAGS = -no-install

REPLICATED_MEGABYTES = 100 1000

.PHONY: bench-replication
bench-replication: all bench/replication/run
	for size in $(REPLICATED_MEGABYTES); do \
		PATH='$(abs_builddir)/cli':$$PATH bench/replication/run $$size || exit; \
	done
