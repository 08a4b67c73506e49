# The persistent heap beside LMDB and libpmemobj. Only `make bench-persistent` builds these.

persistent_programs = bench/persistent/run-phalloc bench/persistent/run-lmdb \
	bench/persistent/run-libpmemobj bench/persistent/run-allocation \
	bench/persistent/share-phalloc bench/persistent/share-lmdb
EXTRA_PROGRAMS += $(persistent_programs)
CLEANFILES += $(persistent_programs)

store_workloads = bench/persistent/workloads.cpp bench/persistent/report.hpp \
	bench/persistent/store.hpp bench/persistent/table.hpp
bench_persistent_run_phalloc_SOURCES = $(store_workloads) bench/persistent/phalloc.cpp
bench_persistent_run_phalloc_LDADD = libphalloc.la
bench_persistent_run_phalloc_LDFLAGS = -no-install
bench_persistent_run_lmdb_SOURCES = $(store_workloads) bench/persistent/lmdb.cpp
bench_persistent_run_lmdb_LDADD = -llmdb
bench_persistent_run_libpmemobj_SOURCES = $(store_workloads) bench/persistent/pmemobj.cpp
bench_persistent_run_libpmemobj_LDADD = -lpmemobj
bench_persistent_share_phalloc_SOURCES = bench/persistent/sharing.cpp bench/persistent/phalloc.cpp
bench_persistent_share_phalloc_LDADD = libphalloc.la
bench_persistent_share_phalloc_LDFLAGS = -no-install
bench_persistent_share_lmdb_SOURCES = bench/persistent/sharing.cpp bench/persistent/lmdb.cpp
bench_persistent_share_lmdb_LDADD = -llmdb
bench_persistent_run_allocation_SOURCES = bench/persistent/allocation.cpp \
	bench/persistent/native.hpp
bench_persistent_run_allocation_LDADD = libphalloc.la
bench_persistent_run_allocation_LDFLAGS = -no-install

EXTRA_DIST += bench/heap_collection.py bench/persistence.py

# The slow collector, which has no peer.
EXTRA_PROGRAMS += bench/persistent/run-collected
CLEANFILES += bench/persistent/run-collected
bench_persistent_run_collected_SOURCES = bench/persistent/collected.cpp
bench_persistent_run_collected_LDADD = libphalloc.la
bench_persistent_run_collected_LDFLAGS = -no-install -pthread

.PHONY: bench-heap-gc
bench-heap-gc: all bench/measure bench/persistent/run-collected

.PHONY: bench-persistent
bench-persistent: all bench/measure $(persistent_programs)
