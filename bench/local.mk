# Benchmarks. Only `make bench-programs` builds them: they need C++ and Google Benchmark.

bench_programs = bench/run-workload bench/measure
EXTRA_PROGRAMS += $(bench_programs)
CLEANFILES += $(bench_programs)

# Workloads are listed and run in the order of their files here.
bench_run_workload_SOURCES = \
	bench/workloads/main.cpp \
	bench/workloads/harness.cpp \
	bench/workloads/harness.hpp \
	bench/workloads/blocks.hpp \
	bench/workloads/random.hpp \
	bench/workloads/loops.cpp \
	bench/workloads/heaps.cpp \
	bench/workloads/sharing.cpp \
	bench/workloads/buffers.cpp \
	bench/workloads/memory.cpp
# -fno-builtin: the compiler must neither remove nor merge the calls under test.
bench_run_workload_CXXFLAGS = -std=c++20 -Wall -Wextra -Wconversion -Wshadow $(WERROR) \
	-fno-builtin -pthread
bench_run_workload_LDADD = -lbenchmark -ldl

bench_measure_SOURCES = bench/measure.c
bench_measure_CFLAGS = -std=gnu11 $(WARNINGS)

EXTRA_DIST += \
	bench/__init__.py \
	bench/__main__.py \
	bench/allocators.py \
	bench/catalog.py \
	bench/chart.py \
	bench/inputs \
	bench/launch.py \
	bench/render.py \
	bench/results.py \
	bench/ruff.toml \
	bench/schedule.py \
	bench/tables.py \
	bench/targets.py

.PHONY: bench-programs
bench-programs: libphalloc.la $(bench_programs)
