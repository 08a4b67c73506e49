# A typed heap whose sizes drift, for phalloc and for bdwgc. `make bench-types` builds and runs it.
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

.PHONY: bench-types
bench-types: bench/types/drift-native bench/types/drift-libgc
	@for run in 'native 32' 'native 32 fixed' 'libgc 32'; do \
		for collect in '' ' collect'; do \
			printf '\n== drift-%s\n' "$$run$$collect"; \
			bench/types/drift-$$run$$collect || exit; \
		done; \
	done
	@printf '\n== drift-native 32, with the barrier none\n'
	@PHALLOC_GC_BARRIER=none bench/types/drift-native 32
