#!/usr/bin/env bash
# Typed blocks under each barrier: random graphs against a model, and the calls one by one.
# shellcheck source=tests/harness.sh
source "$(dirname "$0")/../harness.sh"
# shellcheck source=tests/gc/modes.sh
source "$sources/tests/gc/modes.sh"

# graphs BARRIER SEED THREADS [VARIABLE=VALUE...]
graphs() {
    require_barrier "$1"
    timeout "$deadline" env PHALLOC_STATS=stats.json PHALLOC_GC_MIN=1M PHALLOC_GC_GROWTH=50% \
        PHALLOC_GC_TEST=poison PHALLOC_GC_BARRIER="$1" PHALLOC_GC_GENERATIONS=off "${@:4}" \
        "$build/tests/types/graphs" "$2" "$3" $((300000 / $3))
    holds '.gc.cycles > 5 and .gc.barrier_failures + .gc.disputed_bytes == 0'
}

most_moved='.gc.moved_bytes > .gc.traced_bytes / 8'

test_graphs_with_no_barrier() {
    graphs none 1 1
    holds '.gc.moved_bytes > 0'
    graphs none 2 3 PHALLOC_GC_TEST=move PHALLOC_CHECKS=strict
    holds "$most_moved"
}

test_graphs_with_dirty_pages() {
    graphs dirty-pages 3 2 PHALLOC_GC_TEST=move
    holds "$most_moved and .gc.dirty_pages_cycles == .gc.cycles"
    graphs dirty-pages 4 1 PHALLOC_GC_TEST=move PHALLOC_GC_VERIFY=on
}

test_graphs_that_take_many_pauses_to_move() {
    graphs dirty-pages 5 2 PHALLOC_GC_PAUSE=50us
    holds '.gc.moved_bytes > 0'
}

test_graphs_with_generations() {
    graphs dirty-pages 6 2 PHALLOC_GC_TEST=move PHALLOC_GC_GENERATIONS=on PHALLOC_GC_GROWTH=150%
    holds '.gc.minor_cycles > 0 and .gc.moved_bytes > 0'
}

test_graphs_with_snapshots() {
    graphs snapshot 7 2 PHALLOC_GC_TEST=move
    holds '.gc.snapshot_cycles > 0'
}

test_graphs_with_sampled_blocks() {
    graphs none 8 2 PHALLOC_GC_TEST=move PHALLOC_SAMPLE=16K PHALLOC_PROFILE=profile
}

calls() {
    require_barrier "$1"
    PHALLOC_GC_TEST=move PHALLOC_GC_BARRIER=$1 "$build/tests/types/api" >log 2>&1 || fail "$(<log)"
    PHALLOC_GC_PAUSE=200us PHALLOC_GC_BARRIER=$1 "$build/tests/types/api" \
        >log 2>&1 || fail "$(<log)"
}

test_the_calls_with_no_barrier() {
    calls none
}

test_the_calls_with_dirty_pages() {
    calls dirty-pages
}

# With so short a target, no heap is small enough to be marked in one pause.
test_moving_in_a_container() {
    require_barrier snapshot
    export PHALLOC_GC_PAUSE=10us PHALLOC_GC_MIN=4M
    "$build/tests/systems/container" true || skip 'this system has no seccomp filters'
    "$build/tests/systems/container" "$build/tests/types/api" >log 2>&1 || fail "$(<log)"
    "$build/tests/systems/container" "$build/tests/types/api" snapshots >log 2>&1 || fail "$(<log)"
}

run_tests "$@"
