#!/usr/bin/env bash
# Defragmentation, under the options that change how blocks are kept.
# shellcheck source=tests/harness.sh
source "$(dirname "$0")/../harness.sh"
# shellcheck source=tests/gc/modes.sh
source "$sources/tests/gc/modes.sh"

subject=$build/tests/api/defragment_test
need_ptrace

# passes VARIABLE=VALUE...
passes() {
    env PHALLOC_STATS=stats.json "$@" "$subject" >output 2>&1 || fail "$(<output)"
}

test_strict_checks() {
    passes PHALLOC_CHECKS=strict
}

test_sampling() {
    passes PHALLOC_SAMPLE=64K
}

test_a_whole_program_in_a_file() {
    passes PHALLOC_PERSIST=program.heap
    [[ -s program.heap ]]
}

test_each_barrier_keeps_what_has_moved() {
    for barrier in none snapshot dirty-pages; do
        require_barrier "$barrier"
        passes PHALLOC_GC=collect PHALLOC_GC_BARRIER=$barrier PHALLOC_GC_TEST=poison \
            PHALLOC_GC_MIN=1M PHALLOC_GC_GROWTH=30%
        holds '.gc.cycles > 5 and .gc.barrier_failures == 0'
    done
}

test_a_leak_is_laid_to_the_code_that_allocated_it() {
    PHALLOC_GC=leaks PHALLOC_LEAKS=leaks.txt "$subject" leak
    grep -q 'add_entry\|fill' leaks.txt
    assert_equal "$(grep -c 'bytes in .* allocated' leaks.txt)" 1
}

test_a_child_that_moves_its_parents_blocks_is_not_blamed_for_them() {
    PHALLOC_GC=leaks "$subject" leak in-child 2>report
    assert_matches "$(<report)" 'phalloc: no leaks in defragment_test (pid +([0-9]))'
}

run_tests "$@"
