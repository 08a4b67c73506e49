#!/usr/bin/env bash
# Whole programs with heaps in files: the examples, PHALLOC_PERSIST, and files of each format.
# shellcheck source=tests/harness.sh
source "$(dirname "$0")/../harness.sh"

export PHALLOC_GC_RECLAIM=all

subject=$build/tests/persist/subject

persist() {
    LD_PRELOAD=$library PHALLOC_PERSIST=heap "$@"
}

has() {
    [[ $("$subject" search heap "$@" 2>&1) == found ]]
}

mib_on_disk() {
    "$subject" print_mib_on_disk heap
}

test_the_example_list_grows_from_run_to_run() {
    "$build/examples/notes" heap one two >/dev/null
    assert_equal "$("$build/examples/notes" heap three | xargs)" 'three two one'
}

test_the_example_json_tree_is_used_without_parsing() {
    "$build/examples/settings" heap port '{"port": 1}' >/dev/null
    "$build/examples/settings" heap port '{"port": 8080, "hosts": ["a", {"b": null}]}' >/dev/null
    assert_status 1 "$build/examples/settings" heap port '{broken' 2>/dev/null
    assert_equal "$("$build/examples/settings" heap hosts)" '["a",{"b":null}]'
}

test_the_example_map_counts_across_runs() {
    seq -f 'a-word-too-long-for-a-short-string-%g' 5000 >words
    "$build/examples/words" heap <words >/dev/null
    PHALLOC_CHECKS=strict "$build/examples/words" heap <words >/dev/null
    PHALLOC_GC=collect "$build/examples/words" heap <words >counts
    diff counts <(sort words | sed 's/^/3 /')
}

test_a_file_of_format_1_opens_and_can_be_changed() {
    gunzip <"$sources/tests/persist/version1.heap.gz" >heap
    for _ in 1 2; do
        assert_equal "$("$subject" read_sample heap first)" '0.0 '
        assert_equal "$("$subject" read_sample heap)" '2.0 2.1 2.2 '
    done
}

test_each_format_opens_whole_with_its_log_and_its_collection() {
    local sample=$build/tests/persist/sample
    for format in 1 2; do
        gunzip <"$sources/tests/persist/samples/format$format.heap.gz" >heap
        "$sample" check heap
        "$sample" change heap
        "$sample" check heap
        "$build/cli/phalloc" heap gc heap >report 2>&1
        grep -qi resum report
        "$sample" check heap
    done
}

test_an_unmodified_program_leaves_its_heap_to_be_inspected() {
    assert_equal "$(persist perl -e 'print 6 * 7')" 42
    assert_equal "$(find heap -printf %m)" 600
    persist "$subject" mark first
    persist "$subject" mark second
    has SECOND
    assert_status 1 has FIRST
    has FIRST "$("$subject" list_snapshots heap | sed -n 2p)"
}

test_repeated_runs_do_not_grow_the_file() {
    for _ in {1..12}; do
        PHALLOC_PERSIST_KEEP=2 persist "$subject" mark again
    done
    assert_equal "$("$subject" list_snapshots heap | wc -l)" 2
    (($(mib_on_disk) <= 6))
    PHALLOC_PERSIST_KEEP=0 persist "$subject" mark again
    assert_equal "$("$subject" list_snapshots heap | wc -l)" 0
    (($(mib_on_disk) <= 3))
}

test_a_killed_program_leaves_what_its_interval_saved() {
    LD_PRELOAD=$library PHALLOC_PERSIST=heap PHALLOC_PERSIST_INTERVAL=20ms \
        "$subject" mark_and_sleep asleep &
    local program=$!
    await "$program" has ASLEEP
    kill -KILL "$program"
    wait "$program" 2>/dev/null || true
    has ASLEEP
}

test_the_background_thread_does_not_outlive_the_programs_threads() {
    PHALLOC_PERSIST_INTERVAL=1h persist "$subject" mark_and_end_thread ended
    has ENDED
    PHALLOC_STATS=stats PHALLOC_STATS_INTERVAL=1h PHALLOC_PERSIST_INTERVAL=1h \
        persist "$subject" mark_and_end_thread beside
    has BESIDE
}

test_the_background_thread_commits_and_ends_without_proc() {
    local hidden=(unshare --mount sh -c 'mount -t tmpfs none /proc && exec env "$@"' sh)
    "${hidden[@]}" true 2>/dev/null || skip "/proc cannot be hidden"
    hidden+=("LD_PRELOAD=$library" PHALLOC_PERSIST=heap PHALLOC_PERSIST_INTERVAL=20ms "$subject")
    "${hidden[@]}" mark_and_sleep asleep &
    local program=$!
    await "$program" has ASLEEP
    kill -KILL "$program"
    wait "$program" 2>/dev/null || true
    "${hidden[@]}" mark_and_end_thread ended
    has ENDED
}

# force MOMENT [INTERRUPTED]: one of moments.c, which leaves out the last commit if it interrupts.
force() {
    rm -f heap
    PHALLOC_PERSIST_MEMORY=8M persist "$build/tests/persist/moments" "$1" 2>errors || fail "$(<errors)"
    assert_equal "$(<errors)" \
        "${2:+phalloc: PHALLOC_PERSIST: the heap is not committed: exit has interrupted $2}"
}

test_a_signal_in_a_commit_waits_for_its_end() {
    force exit_in_sync
    has Farewell
}

test_an_exit_that_interrupts_a_commit_says_so() {
    force exit_at_start_of_commit 'a commit'
    has farewell
    force exit_in_queue_to_commit 'a commit'
    has farewell
}

test_an_exit_that_interrupts_malloc_says_so() {
    force exit_in_malloc 'the allocator'
    has farewell
    PHALLOC_PERSIST_INTERVAL=1h force exit_in_malloc 'the allocator'
    has farewell
}

test_a_thread_that_outruns_a_commit_waits_but_not_for_ever() {
    force outrun_stuck_commit
}

test_a_thread_that_outruns_a_commit_does_not_wait_for_the_next_too() {
    force outrun_endless_commits
}

test_a_thread_that_outruns_a_commit_may_exit_as_it_waits() {
    force exit_in_nap
    has Farewell
}

test_a_commit_that_cannot_read_the_heap_fails() {
    persist "$subject" use_up_descriptors unread
}

test_a_heap_with_roots_is_committed_only_on_request_or_on_an_interval() {
    assert_equal "$(persist "$subject" count_runs commit)" 1
    assert_equal "$(persist "$subject" count_runs)" 2
    assert_equal "$(PHALLOC_PERSIST_INTERVAL=1h persist "$subject" count_runs)" 2
    assert_equal "$(persist "$subject" count_runs)" 3
}

test_the_collector_reclaims_what_earlier_runs_left() {
    for run in {1..12}; do
        PHALLOC_GC=collect PHALLOC_GC_TEST=poison persist "$subject" count_runs commit >count
        assert_equal "$(<count)" "$run"
    done
    (($(mib_on_disk) <= 3))
    assert_equal "$(persist "$subject" count_runs commit)" 13
}

test_a_block_that_has_grown_into_its_padding_is_kept() {
    local padded whole
    padded=$(PHALLOC_GC=collect persist "$subject" leave_padded_block)
    whole=$("$subject" grow_into_padding heap)
    ((whole > padded))
    assert_equal "$(PHALLOC_GC=collect persist "$subject" print_last_byte)" z
    assert_equal "$("$subject" print_last_byte heap)" z
}

test_a_block_that_is_pointed_to_in_its_padding_is_kept() {
    PHALLOC_GC=collect persist "$subject" leave_padded_block pointed >/dev/null
    assert_equal "$("$subject" print_last_byte heap)" z
}

test_profiles_and_persistent_heaps_go_together() {
    export PHALLOC_PROFILE=profile
    for run in 1 2 3; do
        assert_equal "$(persist "$subject" count_runs commit)" "$run"
        seq -f 'a-word-too-long-for-a-short-string-%g' 20000 | "$build/examples/words" map >counts
        assert_equal "$(grep -c "^$run " counts)" 20000
    done
    [[ -s profile ]]
}

test_a_heap_outgrows_its_memory_many_times() {
    grep -q RssAnon /proc/self/status || skip 'the system does not count anonymous memory'
    (($(PHALLOC_PERSIST_MEMORY=8M persist "$subject" outgrow_memory 128) <= 32))
    (($(mib_on_disk) >= 100))
}

test_a_lone_thread_is_spilled_without_ptrace() {
    "$subject" without_ptrace true || skip 'there is no seccomp'
    PHALLOC_PERSIST_MEMORY=8M persist "$subject" without_ptrace "$subject" outgrow_memory 128 >/dev/null
}

test_the_collector_reads_what_has_been_spilled() {
    PHALLOC_GC=collect PHALLOC_GC_TEST=poison PHALLOC_GC_GROWTH=30% PHALLOC_STATS=stats.json \
        PHALLOC_PERSIST_MEMORY=8M persist "$subject" outgrow_memory 48 garbage >/dev/null
    need_ptrace
    jq -e '.gc.cycles > 2 and .gc.reclaimed_bytes > 20000000' stats.json >/dev/null
}

test_a_block_that_is_filled_slowly_is_spilled_too() {
    need_ptrace
    PHALLOC_PERSIST_MEMORY=8M persist "$subject" fill_one_block 48
}

test_a_second_process_says_so_once_and_uses_ordinary_memory() {
    # shellcheck disable=SC2016
    persist bash -c 'text=$(echo forked); /bin/echo "$text"; true' >output 2>errors
    assert_equal "$(<output)" forked
    assert_matches "$(<errors)" 'phalloc: PHALLOC_PERSIST: *heap: the file is locked*ordinary memory'
    assert_equal "$(wc -l <errors)" 1
}

test_exec_hands_the_file_on() {
    persist env "$subject" mark replaced 2>errors
    assert_equal "$(<errors)" ''
    has REPLACED
}

test_a_child_that_outlives_its_parent_takes_over() {
    persist "$subject" mark_in_orphan parent orphan 2>&1 | cat >errors
    assert_equal "$(<errors)" ''
    has ORPHAN
    has PARENT
}

test_such_a_child_does_not_certify_a_damaged_page() {
    need_ptrace
    PHALLOC_PERSIST_MEMORY=8M persist "$subject" damage_under_orphan spoilt parent 2>&1 | cat >errors
    assert_matches "$(<errors)" '*fails its checksum; the heap is not committed'
    assert_status 1 "$subject" search heap SPOILT 2>errors
    assert_matches "$(<errors)" '*fails its checksum'
}

test_a_foreign_file_is_never_overwritten() {
    echo precious >heap
    persist "$subject" mark text 2>errors
    assert_matches "$(<errors)" '*not a phalloc heap; using ordinary memory'
    assert_equal "$(<heap)" precious
}

test_real_programs_give_the_same_output() {
    export PHALLOC_PERSIST_MEMORY=4M PHALLOC_PERSIST_INTERVAL=100ms
    assert_equal "$(persist lua5.4 -e \
        't = {} for n = 1, 3e5 do t[n] = {n} end print(t[7][1], #t)')" $'7\t300000'
    seq 300000 >numbers
    persist sort --parallel=2 -r numbers >sorted
    sort -r numbers | cmp - sorted
    assert_equal "$(persist /usr/bin/python3 -c \
        'print(sum(len(v) for v in {n: str(n) * 9 for n in range(200000)}.values()))')" 9800010
    "$subject" search heap text >/dev/null
}

run_tests "$@"
