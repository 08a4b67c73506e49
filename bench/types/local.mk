# A typed heap whose sizes drift, for phalloc and for bdwgc. docs/types.md has the commands.
EXTRA_PROGRAMS += bench/types/drift-native bench/types/drift-libgc
CLEANFILES += bench/types/drift-native bench/types/drift-libgc
drift_sources = bench/types/drift.c bench/types/drift.h
bench_types_drift_native_SOURCES = $(drift_sources) bench/types/native.c
bench_types_drift_native_CFLAGS = -std=gnu11 $(WARNINGS)
bench_types_drift_native_LDFLAGS = -no-install
bench_types_drift_native_LDADD = libphalloc.la
bench_types_drift_libgc_SOURCES = $(drift_sources) bench/types/libgc.c
bench_types_drift_libgc_CFLAGS = -std=gnu11 $(WARNINGS)
bench_types_drift_libgc_LDADD = -lgc
