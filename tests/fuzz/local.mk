# The fuzzers are built by clang, whatever builds the rest, and are left out where it cannot.
FUZZ_CC = clang
FUZZ_SECONDS = 60

fuzzers = tests/fuzz/options_fuzzer tests/fuzz/heap_fuzzer
options_fuzzer_sources = tests/fuzz/options_fuzzer.c lib/base/options.c lib/base/text.c \
	lib/base/locks.c lib/os/assert.c lib/os/descriptor.c lib/os/lock.c lib/os/output.c
heap_fuzzer_sources = tests/fuzz/heap_fuzzer.c $(core_sources) $(heap_test_support)

can_fuzz = test -f "$$($(FUZZ_CC) -print-runtime-dir 2>/dev/null)/libclang_rt.fuzzer-$(host_cpu).a" \
	|| test -f "$$($(FUZZ_CC) -print-runtime-dir 2>/dev/null)/libclang_rt.fuzzer.a"
build_fuzzer = $(MKDIR_P) tests/fuzz && $(FUZZ_CC) $(AM_CPPFLAGS) $(heap_test_flags) -g -O1 \
	-fno-sanitize-recover=all -o $@ $(filter %.c,$^)

tests/fuzz/options_fuzzer: $(options_fuzzer_sources) $(filter %.h,$(core_sources))
	$(AM_V_GEN)if $(can_fuzz); then \
		$(build_fuzzer) -fsanitize=fuzzer,address,undefined -Wl,--wrap=syscall; fi

tests/fuzz/heap_fuzzer: $(heap_fuzzer_sources)
	$(AM_V_GEN)if $(can_fuzz); then \
		$(build_fuzzer) -fsanitize=fuzzer,undefined $(heap_test_wraps) \
		-fno-sanitize-coverage=trace-cmp; fi

fuzzers += tests/fuzz/tables_fuzzer
tables_fuzzer_sources = tests/fuzz/tables_fuzzer.c lib/os/objects.c lib/os/objects.h \
	lib/trace/cursor.h lib/trace/eh_frame.c lib/trace/eh_frame.h lib/trace/elf_file.c \
	lib/trace/elf_file.h cli/executable.c cli/executable.h
EXTRA_DIST += tests/fuzz/tables_fuzzer.c

tests/fuzz/tables_fuzzer: $(tables_fuzzer_sources)
	$(AM_V_GEN)if $(can_fuzz); then $(build_fuzzer) -fsanitize=fuzzer,address,undefined; fi

fuzzers += tests/fuzz/proc_fuzzer
proc_fuzzer_sources = tests/fuzz/proc_fuzzer.c lib/os/area.c lib/os/held.c lib/os/held.h \
	lib/os/assert.c lib/os/keys.c lib/os/lock.c lib/os/maps.c lib/os/maps.h lib/os/memory.c lib/os/pages.c \
	lib/os/peek.c lib/os/proc.c lib/os/proc.h lib/os/residence.c lib/os/output.c \
	lib/os/descriptor.c lib/os/queues.c lib/os/sandbox.c lib/os/tracker.c \
	lib/os/faults.c lib/os/stack_switch.c lib/os/task.c lib/os/threads.c
EXTRA_DIST += tests/fuzz/proc_fuzzer.c

tests/fuzz/proc_fuzzer: $(proc_fuzzer_sources)
	$(AM_V_GEN)if $(can_fuzz); then $(build_fuzzer) -fsanitize=fuzzer,address,undefined; fi

if COMMAND
fuzzers += tests/fuzz/profile_fuzzer
endif
profile_fuzzer_sources = tests/fuzz/profile_fuzzer.c cli/print.c cli/report.h cli/report_profile.c
EXTRA_DIST += tests/fuzz/profile_fuzzer.c

tests/fuzz/profile_fuzzer: $(profile_fuzzer_sources)
	$(AM_V_GEN)if $(can_fuzz); then \
		$(build_fuzzer) -fsanitize=fuzzer,address,undefined -ljansson; fi

fuzzers += tests/fuzz/file_fuzzer
file_fuzzer_sources = tests/fuzz/file_fuzzer.c $(core_sources) \
	$(filter-out %/checksum.c %/witness.c,$(persist_sources) $(collection_sources)) \
	lib/os/faults.c lib/os/keys.c lib/os/mangling.c lib/os/pages.c \
	lib/os/proc.c lib/os/residence.c lib/os/sandbox.c lib/os/sieve.c lib/os/task.c \
	lib/os/stack_switch.c lib/os/threads.c lib/os/tracker.c
EXTRA_DIST += tests/fuzz/file_fuzzer.c

tests/fuzz/file_fuzzer: $(file_fuzzer_sources)
	$(AM_V_GEN)if $(can_fuzz); then \
		$(build_fuzzer) -fsanitize=fuzzer,undefined -Wl,--wrap=ph_disk_sync; fi

# Each keeps its corpus, and any input that fails, beside it in the build tree.
.PHONY: fuzz
fuzz: $(fuzzers)
	@$(can_fuzz) || { echo "the fuzzers need $(FUZZ_CC) and its libFuzzer" >&2; exit 1; }
	for fuzzer in $(fuzzers); do \
		$(MKDIR_P) $$fuzzer.corpus && $$fuzzer -max_total_time=$(FUZZ_SECONDS) -max_len=2000 \
			-artifact_prefix=$$fuzzer. $$fuzzer.corpus || exit; \
	done

check_DATA = $(fuzzers)
test_scripts += tests/fuzz/fuzz_test.sh
CLEANFILES += $(fuzzers)
EXTRA_DIST += tests/fuzz/heap_fuzzer.c tests/fuzz/options_fuzzer.c
