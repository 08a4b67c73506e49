#!/usr/bin/env bash
# The scopes of roots, and excluded roots, under each barrier.
# shellcheck source=tests/harness.sh
source "$(dirname "$0")/../../harness.sh"
# shellcheck source=tests/gc/modes.sh
source "$sources/tests/gc/modes.sh"

# passes_with BARRIER CONDITION
passes_with() {
    need_ptrace
    [[ $1 == none ]] || require_barrier "$1"
    PHALLOC_GC_BARRIER=$1 PHALLOC_STATS=stats.json timeout "$deadline" \
        "$build/tests/gc/scope/subject" >log 2>&1 || fail "$(<log)"
    holds "$2"
}

test_with_no_barrier() {
    passes_with none '.gc.cycles > 0'
}

test_with_dirty_pages() {
    passes_with dirty-pages '.gc.dirty_pages_cycles == .gc.cycles'
}

test_with_snapshots() {
    passes_with snapshot '.gc.snapshot_cycles == .gc.cycles'
}

run_tests "$@"
