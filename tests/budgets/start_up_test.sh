#!/usr/bin/env bash
# The system calls that phalloc adds to a short program.
# shellcheck source=tests/budgets/budget.sh
source "$(dirname "$0")/budget.sh"

need_ptrace

# calls_with LIBRARY [SIZE...]
calls_with() {
    strace -f -o calls -E LD_PRELOAD="$1" "$subjects/start_up" "${@:2}"
    grep -q "open.*$1.* = [0-9]" calls
    wc -l <calls
}

# added_calls [SIZE...]
added_calls() {
    local without with
    without=$(calls_with "$subjects/.libs/empty.so")
    with=$(calls_with "$library" "$@")
    # glibc's malloc would have moved the break.
    ! grep 'brk(0x' calls >&2 || fail 'phalloc did not serve the calls'
    echo $((with - without))
}

# check NAME [SIZE...]
check() {
    assert_within_budget "start_up.$1" "$(added_calls "${@:2}")" || fail "$(<calls)"
}

test_a_program_that_never_allocates() {
    check no_block
}

test_a_program_with_one_block() {
    check one_block 100
}

test_a_program_with_blocks_of_many_classes() {
    check many_classes {16..256..16} 500 1000 2000 4000 8000 30000 70000
}

test_a_further_call_is_noticed() {
    assert_over_budget start_up.one_block "$(PHALLOC_STATS=report added_calls 100)"
}

run_tests "$@"
