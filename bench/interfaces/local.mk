# One program for each way to reach phalloc.

interface_programs = bench/interfaces/run-plain bench/interfaces/run-dynamic \
	bench/interfaces/run-static bench/interfaces/run-operators bench/interfaces/run-native \
	bench/interfaces/run-libgc
EXTRA_DIST += bench/interfaces/workloads.hpp

bench_interfaces_run_plain_SOURCES = bench/interfaces/malloc.cpp
bench_interfaces_run_dynamic_SOURCES = bench/interfaces/malloc.cpp
bench_interfaces_run_dynamic_LDADD = libphalloc.la
bench_interfaces_run_dynamic_LDFLAGS = -no-install
bench_interfaces_run_static_SOURCES = bench/interfaces/malloc.cpp
bench_interfaces_run_static_LDADD = libphalloc.la
bench_interfaces_run_static_LDFLAGS = -all-static -Wl,--undefined=phalloc_owns
bench_interfaces_run_operators_SOURCES = bench/interfaces/operators.cpp
bench_interfaces_run_native_SOURCES = bench/interfaces/native.cpp
bench_interfaces_run_native_LDADD = libphalloc.la
bench_interfaces_run_native_LDFLAGS = -no-install
bench_interfaces_run_libgc_SOURCES = bench/interfaces/libgc.cpp
bench_interfaces_run_libgc_LDADD = -lgc
