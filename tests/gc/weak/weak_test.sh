#!/usr/bin/env bash
# Weak links, finalizers, ephemerons and owned stacks, in each way of marking. SEED picks the graphs.
# shellcheck source=tests/harness.sh
source "$(dirname "$0")/../../harness.sh"
# shellcheck source=tests/gc/modes.sh
source "$sources/tests/gc/modes.sh"

# run_lisp CONDITION SETTING...: the condition is on the statistics. A stale word may keep a few more.
run_lisp() {
    timeout "$deadline" env PHALLOC_GC_MIN=2M PHALLOC_STATS=stats.json "${@:2}" \
        "$build/examples/lisp" <"$sources/examples/tour.lisp" >output
    assert_matches "$(xargs <output)" \
        '(counted . 51325) (noted . 500500) (entries . 100?) (stacks . 5?)'
    holds "$1 and .gc.finalizers > 440 and .gc.barrier_failures == 0"
}

# add_mode NAME PROBES BARRIER GENERATIONS TEST CONDITION
add_mode() {
    local settings=(PHALLOC_GC=off "PHALLOC_GC_BARRIER=$3" "PHALLOC_GC_GENERATIONS=$4"
        "PHALLOC_GC_TEST=$5")
    if "$build/tests/gc/barriers/supports" "$3"; then
        add_probes "$build/tests/gc/weak/probes" "$2" "_$1" "${settings[@]}"
        eval "test_lisp_$1() { run_lisp ${6@Q} ${settings[*]@Q}; }"
    else
        eval "test_$1() { skip 'this system cannot mark with $3'; }"
    fi
}

add_mode in_one_pause '' none off poison '.gc.cycles > 4'
add_mode in_snapshots '' snapshot off poison '.gc.snapshot_cycles > 4'
add_mode in_rounds '' dirty-pages off poison '.gc.dirty_pages_cycles > 4'
add_mode in_generations '' dirty-pages on poison '.gc.minor_cycles > 0'
add_mode moving_in_one_pause graphs.c none off move '.gc.cycles > 4 and .gc.moved_bytes > (1|MiB)'
add_mode moving_in_rounds graphs.c dirty-pages on move '.gc.cycles > 4 and .gc.moved_bytes > (1|MiB)'
run_tests "$@"
