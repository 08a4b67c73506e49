#!/usr/bin/env bash
# Whole cycles, as the options steer them, in a program that leaks and checks what it keeps.
# shellcheck source=tests/harness.sh
source "$(dirname "$0")/../harness.sh"
# shellcheck source=tests/gc/modes.sh
source "$sources/tests/gc/modes.sh"

# mutating VARIABLE=VALUE... -- ARGUMENT...
mutating() {
    local variables=()
    while [[ $1 != -- ]]; do
        variables+=("$1")
        shift
    done
    env PHALLOC_STATS=stats.json PHALLOC_GC_TEST=poison "${variables[@]}" \
        "$build/tests/gc/mutator" "${@:2}"
}

# `auto` tries dirty pages first, and counts a failure where the system lacks them.
assert_marked_as_asked() {
    holds "$marked_as_asked"
    [[ $mode != auto ]] || "$build/tests/gc/barriers/supports" dirty-pages || return 0
    holds '.gc.barrier_failures == 0'
}

often=(PHALLOC_GC_MIN=1M PHALLOC_GC_GROWTH=50%)

# However slowly it marks, no cycle lets so small a heap pass twice the minimum of 16 MiB.
test_a_leaking_program_runs_in_bounded_memory() {
    mutating PHALLOC_GC=collect -- malloc 1 200
    holds '.heap.allocated_bytes < (32|MiB) and .heap.mapped_bytes < (64|MiB)'
    holds '.gc.cycles >= 200 / 32 - 1 and .gc.reclaimed_bytes > (200 - 32|MiB)'
}

test_threads_lose_nothing_from_malloc() {
    need_ptrace
    mutating PHALLOC_GC=collect "${often[@]}" -- malloc 4 150
    holds '.gc.cycles > 10 and .gc.reclaimed_bytes > (100|MiB)'
    assert_marked_as_asked
}

test_threads_lose_nothing_from_the_api_with_no_variable_set() {
    need_ptrace
    mutating "${often[@]}" -- api 4 150
    holds '.gc.cycles > 10 and .gc.reclaimed_bytes > (100|MiB)'
    assert_marked_as_asked
}

test_strict_checks_and_the_collector_work_together() {
    need_ptrace
    mutating PHALLOC_GC=collect PHALLOC_CHECKS=strict "${often[@]}" -- malloc 2 30
    holds '.gc.cycles > 3'
}

test_malloc_is_not_collected_unless_asked() {
    mutating -- malloc 1 40
    holds '.gc.cycles == 0 and .heap.allocated_bytes > (40|MiB)'
}

test_no_cycle_starts_below_the_minimum() {
    mutating PHALLOC_GC=collect 'PHALLOC_GC_MIN=100 mb' -- malloc 1 40
    holds '.gc.cycles == 0'
}

# With a barrier only the fewest cycles are sure, since each may start long before its goal.
test_more_growth_means_fewer_cycles() {
    mutating PHALLOC_GC=collect PHALLOC_GC_BARRIER=none PHALLOC_GC_MIN=0 PHALLOC_GC_GROWTH=10000% \
        -- malloc 1 40
    local few
    few=$(jq .gc.cycles stats.json)
    mutating PHALLOC_GC=collect PHALLOC_GC_MIN=0 PHALLOC_GC_GROWTH=50% -- malloc 1 40
    holds ".gc.cycles > 2 * $few"
}

test_a_cycle_runs_before_the_limit_fails_an_allocation() {
    need_ptrace
    assert_status 1 mutating PHALLOC_LIMIT=32M -- malloc 2 150 2>/dev/null
    mutating PHALLOC_GC=collect PHALLOC_GC_MIN=1G PHALLOC_LIMIT=32M -- malloc 2 150
    holds '.gc.cycles > 3'
}

test_the_statistics_name_the_barrier() {
    mutating PHALLOC_GC=collect -- malloc 1 40
    holds ".gc.barrier == \"${PHALLOC_GC_BARRIER:-none}\" or \"$mode\" == \"auto\""
    mutating PHALLOC_GC=collect PHALLOC_STATS=stderr -- malloc 1 40 2>report
    grep -Eq "barrier +(${PHALLOC_GC_BARRIER:-none|snapshot|dirty-pages})( |$)" report
}

test_the_log_has_a_line_for_each_cycle() {
    mutating PHALLOC_GC=collect PHALLOC_GC_LOG=log "${often[@]}" -- malloc 1 40
    local field pattern="kind=(major|minor) barrier=(${PHALLOC_GC_BARRIER:-[a-z-]+})"
    for field in live_kib freed_kib goal_kib needed_kib elapsed_us work_us pauses longest_us \
        dirty_pages allocation_mib_s collection_mib_s; do
        pattern+=".* $field=[0-9]+"
    done
    local lines minors
    lines=$(grep -Ec "cycle=[0-9]+ $pattern" log)
    minors=$(grep -c kind=minor log || :)
    diff <(grep -o 'cycle=[0-9]*' log) <(seq -f cycle=%g "$lines")
    # The last may have been cut off in its sweep.
    holds "(.gc.cycles - $lines | IN(0, 1)) and (.gc.minor_cycles - $minors | IN(0, 1))"
    holds "$marked_as_asked"
}

run_tests "$@"
