#!/usr/bin/env bash
# A short run of each fuzzer from a fixed seed. `make fuzz` runs them for longer.
# shellcheck source=tests/harness.sh
source "$(dirname "$0")/../harness.sh"

[[ -x $build/tests/fuzz/heap_fuzzer ]] || skip 'the fuzzers need clang and its libFuzzer'

# fuzz NAME OPTION...: compared values are left out, since addresses among them differ each time.
fuzz() {
    "$build/tests/fuzz/$1_fuzzer" -seed=1 -use_cmp=0 -verbosity=0 -print_funcs=0 "${@:2}"
}

test_options_survive_fuzzing() {
    fuzz options -runs=100000 -max_len=200
}

test_the_heap_survives_fuzzing() {
    fuzz heap -runs=500 -max_len=300 -len_control=0
}

test_unwind_and_symbol_tables_survive_fuzzing() {
    fuzz tables -runs=50000 -max_len=60
}

test_the_readers_of_proc_survive_fuzzing() {
    fuzz proc -runs=30000 -max_len=200
}

test_the_reader_of_profiles_survives_fuzzing() {
    [[ -x $build/cli/phalloc ]] || skip 'the command is not built'
    mkdir corpus
    PHALLOC_PROFILE=profile "$build/tests/observe/subject" peak >accounts
    zcat <profile >corpus/profile
    fuzz profile -runs=10000 corpus
}

test_the_reader_of_heap_files_survives_fuzzing() {
    TMPDIR=$PWD fuzz file -runs=400 -max_len=100 -len_control=0
}

test_the_receiver_of_streams_survives_fuzzing() {
    [[ -x $build/cli/phalloc ]] || skip 'the command is not built'
    TMPDIR=$PWD fuzz stream -runs=500 -max_len=24 -len_control=0
}

test_both_ends_of_a_group_survive_fuzzing() {
    [[ -x $build/cli/phalloc ]] || skip 'the command is not built'
    TMPDIR=$PWD fuzz group -runs=200 -max_len=24 -len_control=0 -close_fd_mask=3
}

run_tests "$@"
