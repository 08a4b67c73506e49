# The fuzzers are built by clang, whatever builds the rest, and are left out where it cannot.
FUZZ_CC = clang
FUZZ_SECONDS = 60

fuzzers = tests/fuzz/options_fuzzer tests/fuzz/heap_fuzzer
options_fuzzer_sources = tests/fuzz/options_fuzzer.c lib/base/options.c lib/base/text.c \
	lib/base/locks.c lib/os/core/assert.c lib/os/core/lock.c lib/os/core/output.c \
	lib/os/file/descriptor.c
heap_fuzzer_sources = tests/fuzz/heap_fuzzer.c $(core_sources) $(heap_test_support)

can_fuzz = test -f "$$($(FUZZ_CC) -print-runtime-dir 2>/dev/null)/libclang_rt.fuzzer-$(host_cpu).a" \
	|| test -f "$$($(FUZZ_CC) -print-runtime-dir 2>/dev/null)/libclang_rt.fuzzer.a"
build_fuzzer = $(MKDIR_P) tests/fuzz && $(FUZZ_CC) $(DEFS) $(AM_CPPFLAGS) $(heap_test_flags) \
	-g -O1 -fno-sanitize-recover=all -o $@ $(filter %.c,$^)

tests/fuzz/options_fuzzer: $(options_fuzzer_sources) $(filter %.h,$(core_sources))
	$(AM_V_GEN)if $(can_fuzz); then \
		$(build_fuzzer) -fsanitize=fuzzer,address,undefined -Wl,--wrap=syscall; fi

tests/fuzz/heap_fuzzer: $(heap_fuzzer_sources)
	$(AM_V_GEN)if $(can_fuzz); then \
		$(build_fuzzer) -fsanitize=fuzzer,undefined $(heap_test_wraps) \
		-fno-sanitize-coverage=trace-cmp; fi

fuzzers += tests/fuzz/tables_fuzzer
tables_fuzzer_sources = tests/fuzz/tables_fuzzer.c lib/os/process/dso.c lib/os/process/dso.h \
	lib/unwind/cursor.h lib/unwind/eh_frame.c lib/unwind/eh_frame.h lib/unwind/elf_file.c \
	lib/unwind/elf_file.h cli/common/executable.c cli/common/executable.h
EXTRA_DIST += tests/fuzz/tables_fuzzer.c

tests/fuzz/tables_fuzzer: $(tables_fuzzer_sources)
	$(AM_V_GEN)if $(can_fuzz); then $(build_fuzzer) -fsanitize=fuzzer,address,undefined; fi

fuzzers += tests/fuzz/proc_fuzzer
proc_fuzzer_sources = tests/fuzz/proc_fuzzer.c \
	$(filter $(addprefix lib/os/,core/% file/% kernel_roots/% process/% vm/%),$(libphalloc_la_SOURCES))
EXTRA_DIST += tests/fuzz/proc_fuzzer.c

tests/fuzz/proc_fuzzer: $(proc_fuzzer_sources)
	$(AM_V_GEN)if $(can_fuzz); then $(build_fuzzer) -fsanitize=fuzzer,address,undefined; fi

if COMMAND
fuzzers += tests/fuzz/profile_fuzzer
endif
profile_fuzzer_sources = tests/fuzz/profile_fuzzer.c cli/common/print.c cli/report/report.h \
	cli/report/profile.c
EXTRA_DIST += tests/fuzz/profile_fuzzer.c

tests/fuzz/profile_fuzzer: $(profile_fuzzer_sources)
	$(AM_V_GEN)if $(can_fuzz); then \
		$(build_fuzzer) -fsanitize=fuzzer,address,undefined -ljansson; fi

fuzzers += tests/fuzz/file_fuzzer
file_fuzzer_sources = tests/fuzz/file_fuzzer.c $(core_sources) $(sanitized_sources) \
	$(filter-out %/checksum.c %/process_roots.c %/program.c lib/os/stop/%, \
	$(filter lib/os/% lib/base/% lib/mark/% lib/persist/%,$(library_sources)))
EXTRA_DIST += tests/fuzz/file_fuzzer.c

tests/fuzz/file_fuzzer: $(file_fuzzer_sources)
	$(AM_V_GEN)if $(can_fuzz); then \
		$(build_fuzzer) -fsanitize=fuzzer,undefined -Wl,--wrap=ph_file_sync; fi

# These two instrument only the command's own sources, and link the library's objects as they are.
if COMMAND
fuzzers += tests/fuzz/stream_fuzzer tests/fuzz/group_fuzzer
endif
link_fuzzer = $(LIBTOOL) --quiet --tag=CC --mode=link $(FUZZ_CC) $(DEFS) $(AM_CPPFLAGS) \
	$(command_flags) -g -O1 -fno-sanitize-recover=all -fsanitize=fuzzer,address,undefined -o $@ \
	$(filter %.c %.lo,$^) -Wl,--wrap=ph_file_sync,--wrap=ph_file_sync_directory $(command_libraries)
command_fuzzer_parts = tests/fuzz/frames.h $(filter %.lo,$(command_objects))
EXTRA_DIST += tests/fuzz/frames.h tests/fuzz/group_fuzzer.c tests/fuzz/stream_fuzzer.c

tests/fuzz/stream_fuzzer: tests/fuzz/stream_fuzzer.c tests/replicate/pages.c \
		$(replication_sources) $(command_fuzzer_parts)
	$(AM_V_GEN)if $(can_fuzz); then $(MKDIR_P) tests/fuzz && $(link_fuzzer); fi

tests/fuzz/group_fuzzer: tests/fuzz/group_fuzzer.c cli/common/command.c cli/common/print.c \
		cli/common/variables.c $(heap_command_sources) $(tool_sources) $(command_fuzzer_parts)
	$(AM_V_GEN)if $(can_fuzz); then $(MKDIR_P) tests/fuzz && $(link_fuzzer); fi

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
