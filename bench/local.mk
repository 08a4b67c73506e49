# Benchmarks. Only `make bench-programs` builds them: they need C++, Google Benchmark and gc.h.

include bench/interfaces/local.mk

bench_programs = bench/run-workload bench/run-libgc bench/run-native bench/run-control \
	bench/run-model bench/run-sweep bench/measure $(interface_programs)
EXTRA_PROGRAMS += $(bench_programs)
CLEANFILES += $(bench_programs)

# For the whole tree, so that these programs can share objects; every C++ test has flags of its own.
# -fno-builtin: the compiler must neither remove nor merge the calls under test.
AM_CXXFLAGS = -std=c++20 -Wall -Wextra -Wconversion -Wshadow $(WERROR) -fno-builtin -pthread

harness_sources = \
	bench/workloads/main.cpp \
	bench/workloads/harness.cpp \
	bench/workloads/harness.hpp \
	bench/workloads/blocks.hpp \
	bench/workloads/random.hpp
harness_libraries = -lbenchmark -ldl

# Workloads are listed and run in the order of their files here.
bench_run_workload_SOURCES = \
	$(harness_sources) \
	bench/workloads/loops.cpp \
	bench/workloads/heaps.cpp \
	bench/workloads/sharing.cpp \
	bench/workloads/buffers.cpp \
	bench/workloads/memory.cpp \
	bench/workloads/leak.cpp
bench_run_workload_LDADD = $(harness_libraries)

bench_run_model_SOURCES = \
	$(harness_sources) \
	bench/models/model.hpp \
	bench/models/servers.cpp \
	bench/models/tools.cpp
bench_run_model_LDADD = $(harness_libraries)

bench_run_sweep_SOURCES = bench/workloads/harness.cpp bench/workloads/sweep.cpp
bench_run_sweep_LDADD = $(harness_libraries)

stall_sources = \
	$(harness_sources) \
	bench/collected/collector.hpp \
	bench/collected/probes.cpp \
	bench/collected/probes.hpp \
	bench/collected/server.hpp \
	bench/collected/shapes.hpp \
	bench/collected/stalls.cpp \
	bench/collected/timeline.cpp \
	bench/collected/timeline.hpp
collected_sources = $(stall_sources) bench/collected/table.hpp bench/collected/workloads.cpp
bench_run_libgc_SOURCES = $(collected_sources) bench/collected/libgc.cpp
bench_run_libgc_LDADD = $(harness_libraries) -lgc
bench_run_native_SOURCES = $(collected_sources) bench/collected/native.cpp
bench_run_native_LDADD = libphalloc.la $(harness_libraries)
bench_run_native_LDFLAGS = -no-install
bench_run_control_SOURCES = $(stall_sources) bench/collected/control.cpp
bench_run_control_LDADD = libphalloc.la $(harness_libraries)
bench_run_control_LDFLAGS = -no-install

bench_measure_SOURCES = bench/measure.c cli/common/measure.c
bench_measure_CFLAGS = -std=gnu11 $(WARNINGS)

EXTRA_DIST += \
	bench/__init__.py \
	bench/__main__.py \
	bench/allocators.py \
	bench/applications.py \
	bench/arguments.py \
	bench/catalog.py \
	bench/chart.py \
	bench/checks.py \
	bench/clients \
	bench/collector.py \
	bench/inputs \
	bench/interfacing.py \
	bench/launch.py \
	bench/libgc_clients.py \
	bench/profile.py \
	bench/render.py \
	bench/results.py \
	bench/ruff.toml \
	bench/schedule.py \
	bench/serve.py \
	bench/stall_chart.py \
	bench/stalls.py \
	bench/sweep_chart.py \
	bench/sweeps.py \
	bench/tables.py \
	bench/targets.py

.PHONY: bench-programs
bench-programs: all $(bench_programs)

EXTRA_PROGRAMS += bench/defragment
CLEANFILES += bench/defragment
bench_defragment_CFLAGS = -std=gnu11 $(WARNINGS) -fno-builtin-malloc -fno-builtin-free
bench_defragment_LDFLAGS = -no-install
bench_defragment_LDADD = libphalloc.la -lm -lpthread

include bench/footprint/local.mk
include bench/compaction/local.mk
include bench/persistent/local.mk
include bench/regions/local.mk
include bench/replication/local.mk
include bench/types/local.mk
include bench/weak/local.mk
