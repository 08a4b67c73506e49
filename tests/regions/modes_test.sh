#!/usr/bin/env bash
# The model of regions, under each option that changes how the heap works.
# shellcheck source=tests/harness.sh
source "$(dirname "$0")/../harness.sh"
# shellcheck source=tests/gc/modes.sh
source "$sources/tests/gc/modes.sh"

model=$build/tests/regions/model

test_threads_and_their_children_share_regions() {
    "$model" 4 2000 forks
}

test_strict_checks_raise_no_false_alarm() {
    PHALLOC_CHECKS=strict "$model" 3 1000 forks
}

test_nothing_need_be_retained() {
    PHALLOC_RETAIN=0 "$model" 3 1000
}

test_sampling_leaves_a_route_alone() {
    PHALLOC_SAMPLE=4K "$model" 3 1000
}

test_regions_work_in_the_heap_of_a_persistent_program() {
    PHALLOC_PERSIST=heap PHALLOC_PERSIST_INTERVAL=20ms "$model" 3 1000
    "$build/cli/phalloc" heap verify heap >/dev/null
}

passes() {
    "$build/tests/regions/api_test" "$1" >output 2>&1 || fail "$(<output)"
    assert_matches "$(<output)" '*PASSED*1 test*'
}

test_a_thread_that_phalloc_starts_keeps_nothing_in_a_region() {
    PHALLOC_PERSIST=heap PHALLOC_PERSIST_MEMORY=4M passes a_route_catches_only_the_programs_allocations
    PHALLOC_IDLE_TRIM=1h passes a_route_catches_nothing_in_a_fork
}

test_the_collector_reclaims_nothing_that_a_region_has_or_leads_to() {
    local barrier
    for barrier in none snapshot dirty-pages; do
        require_barrier "$barrier"
        PHALLOC_GC=collect PHALLOC_GC_TEST=poison PHALLOC_GC_BARRIER=$barrier PHALLOC_GC_MIN=1M \
            PHALLOC_GC_GROWTH=5% PHALLOC_STATS=stats.json "$model" 3 2000
        holds '.gc.cycles > 1'
    done
}

test_the_leak_report_passes_over_them_too() {
    PHALLOC_GC=leaks PHALLOC_STATS=stats.json "$model" 2 500 2>report
    holds '.heap.regions == 10 and .heap.region_bytes > 0'
    assert_matches "$(<report)" '*no leaks*'
}

run_tests "$@"
