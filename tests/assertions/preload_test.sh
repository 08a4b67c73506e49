#!/usr/bin/env bash
# Runs programs that test the public API, each on the library with assertions.
# shellcheck source=tests/harness.sh
source "$(dirname "$0")/../harness.sh"
# shellcheck source=tests/gc/modes.sh
source "$sources/tests/gc/modes.sh"

checked=$build/tests/assertions/.libs/libphalloc.so.0
need_ptrace

# passes PROGRAM [ARGUMENT...]: the preloaded library takes the place of the one that is linked.
passes() {
    local program=$build/tests/$1 loaded
    loaded=$(LD_TRACE_LOADED_OBJECTS=1 LD_PRELOAD=$checked "$program" | grep libphalloc)
    assert_matches "$loaded" "*([[:space:]])$checked (0x+([0-9a-f]))"
    PHALLOC_STATS=stats.json LD_PRELOAD=$checked "$program" "${@:2}" >output 2>&1 ||
        fail "$(<output)"
}

test_only_this_library_has_assertions() {
    grep -q 'lock order' "$checked"
    assert_status 1 grep -q 'lock order' "$library"
}

test_the_public_functions() {
    passes api/api_test
    passes api/options_test
    passes api/defragment_test
    passes gc/api_test
    passes regions/api_test
}

test_persistent_heaps() {
    local part
    for part in basics_test collector_test snapshots_test threads_test; do
        passes persist/api_test "$part"
    done
}

test_threads_and_forks_with_each_feature() {
    PHALLOC_CHECKS=strict PHALLOC_SAMPLE=4K PHALLOC_IDLE_TRIM=10ms passes regions/model 3 1000 forks
    PHALLOC_PERSIST=heap PHALLOC_PERSIST_INTERVAL=20ms passes regions/model 3 1000
    PHALLOC_GC=leaks PHALLOC_LEAKS=leaks.txt passes gc/mutator malloc 2 10
    grep -q 'bytes in' leaks.txt
}

test_cycles_with_each_barrier() {
    local barrier
    for barrier in none snapshot dirty-pages; do
        require_barrier "$barrier"
        PHALLOC_GC=collect PHALLOC_GC_BARRIER=$barrier PHALLOC_GC_TEST=poison PHALLOC_GC_MIN=1M \
            PHALLOC_SAMPLE=64K passes gc/mutator malloc 4 60
        holds ".gc.cycles > 3 and .gc.barrier == \"$barrier\""
    done
}

run_tests "$@"
