# shellcheck shell=bash
# The collector's tests, in the mode that COLLECTOR_MODE names (tests/gc/modes.sh).
# An argument selects among this file's own by prefix, and leaves out the other scripts.
# shellcheck source=tests/harness.sh
source "$(dirname "$0")/../../harness.sh"
# shellcheck source=tests/gc/modes.sh
source "$sources/tests/gc/modes.sh"

require_barrier "$PHALLOC_GC_BARRIER"

test_the_api() {
    PHALLOC_STATS=stats.json "$build/tests/gc/api_test" >log 2>&1 || fail "$(<log)"
    holds "$marked_as_asked and .gc.barrier_failures == 0"
}

probes=$build/tests/gc/barriers/probes
add_probes "$probes" pacing.c
add_probes "$probes" combinations
if [[ $mode != none ]]; then
    # Twice, since the check keeps what it disputes, and so hides it from poison.
    add_probes "$probes" hiding.c
    add_probes "$probes" hiding.c _with_each_cycle_checked PHALLOC_GC_VERIFY=on
    add_probes "$probes" hazards.c
fi
case $mode in
snapshot) add_probes "$probes" marker_process.c && add_probes "$probes" copying.c ;;
dirty-pages)
    add_probes "$probes" hiding.c _with_deadlines_missed PHALLOC_GC_PAUSE=10us
    add_probes "$probes" unmapping.c
    ;;
generations) add_probes "$probes" marker_process.c && add_probes "$probes" tracking.c ;;
esac

# run_suite [PREFIX]. Each mode has its own share of the real programs, in $programs.
run_suite() {
    local status script program
    run_tests "$@"
    status=$?
    (($# == 0)) || return "$status"
    for script in gc/roots/probes gc/cycles libgc/libgc; do
        "$sources/tests/${script}_test.sh" || status=1
    done
    for program in ${programs:?}; do
        "$sources/tests/programs/programs_test.sh" "$program" || status=1
    done
    return "$status"
}
