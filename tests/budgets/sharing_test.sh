#!/usr/bin/env bash
# What threads share in steady state, when each works on its own blocks. It is observed exactly
# (sharing.c), since a few cores would not show it in a timing.
# shellcheck source=tests/budgets/budget.sh
source "$(dirname "$0")/budget.sh"

(($(getconf PAGESIZE) == 4096)) || skip 'the budgets are for pages of 4 KiB'

# Says which code writes the shared lines.
explain() {
    local offset writes
    awk '$1 == "line" { sum[$2] += $3 } END { for (code in sum) print sum[code], code }' report |
        sort -rn | head | while read -r writes offset; do
        echo "$writes writes to lines last written by"
        addr2line -p -f -i -s -e "$subjects/sharing" "$offset"
    done >&2
    return 1
}

# check WORKLOAD
check() {
    local what status=0
    "$subjects/sharing" "$1" >report
    for what in writes locks calls; do
        assert_within_budget "sharing.$1.$what" "$(value_of $what report)" || status=1
    done
    ((status == 0)) || explain
}

for workload in {small,mid,large}{,_batch}; do
    eval "test_$workload() { check $workload; }"
done

test_blocks_that_are_handed_over_are_noticed() {
    "$subjects/sharing" handed_over >report
    assert_over_budget sharing.small.writes "$(value_of writes report)"
}

test_a_common_lock_and_system_calls_are_noticed() {
    "$subjects/sharing" trimmed >report
    assert_over_budget sharing.small.locks "$(value_of locks report)"
    assert_over_budget sharing.small.calls "$(value_of calls report)"
}

run_tests "$@"
