#!/usr/bin/env bash
# Heap profiles, as pprof reads them. Each estimate rests on enough samples to make 10% at least six
# standard deviations.
# shellcheck source=tests/observe/subject.sh
source "$(dirname "$0")/subject.sh"
# shellcheck source=tests/gc/modes.sh
source "$sources/tests/gc/modes.sh"

command -v go >/dev/null || skip 'pprof comes with Go'
export PHALLOC_PROFILE=profile

# top TYPE [OPTION...]: a line for each function, with its name, its own amount and its callees' too.
top() {
    env -u PHALLOC_PROFILE go tool pprof -top -unit=B -nodefraction=0 -sample_index="$1" "${@:2}" profile |
        awk '$2 ~ /%$/ && $3 ~ /%$/ && $1 != "flat" { own = $1 + 0; all = $4 + 0; $1 = $2 = $3 = $4 = $5 = ""
             print substr($0, 6), own, all }'
}

# assert_near TYPE FUNCTION AMOUNT
assert_near() {
    [[ -e $1.top ]] || top "$1" >"$1.top"
    awk -v what="$1" -v name="$2" -v truth="$3" '
        $1 == name { estimate = $2 }
        END {
            printf "%s of %s: %.0f for %.0f\n", what, name, estimate, truth
            exit estimate < 0.9 * truth || estimate > 1.1 * truth + slack
        }' slack="${slack-0}" "$1.top"
}

# assert_accounts SCENARIO [VARIABLE=VALUE...]: every function's bytes, allocated and live.
assert_accounts() {
    local name allocated live
    rm -f ./*.top
    env "${@:2}" "$subject" "$1" >accounts
    [[ -s accounts ]]
    while read -r name allocated live; do
        [[ $1 == resized ]] || assert_near alloc_space "$name" "$allocated"
        assert_near inuse_space "$name" "$live"
    done <accounts
}

test_blocks_that_cycle_through_the_cache_are_counted() {
    assert_accounts rhythm
    assert_near alloc_objects in_first $((1 << 21))
    assert_near inuse_objects in_kept $(((20 << 20) / 24))
    gzip -t <profile
}

test_frees_by_another_thread_are_counted() {
    assert_accounts sifted PHALLOC_SAMPLE=1K
    assert_accounts sifted PHALLOC_SAMPLE=1K PHALLOC_CHECKS=strict
    assert_accounts sifted PHALLOC_SAMPLE=1K PHALLOC_GC=leaks PHALLOC_LEAKS=leaks
    assert_matches "$(<leaks)" 'phalloc: no leaks in *'
}

test_threads_that_allocate_little_are_counted() {
    assert_accounts short_threads PHALLOC_SAMPLE=1300
}

test_realloc_leaves_the_size_that_was_last_asked_for() {
    assert_accounts resized PHALLOC_SAMPLE=2K
}

test_a_window_of_one_byte_gives_exact_figures() {
    PHALLOC_SAMPLE=1B "$subject" sleeper >accounts
    assert_matches "$(top alloc_space)" "*in_kept $(awk '/in_kept/ { print $2 }' accounts) *"
}

# A stale word may keep a few blocks.
test_what_the_collector_reclaims_is_not_live() {
    local barrier slack=1000000
    for barrier in none snapshot dirty-pages; do
        assert_accounts garbage PHALLOC_SAMPLE=2K PHALLOC_GC=collect PHALLOC_GC_BARRIER=$barrier \
            PHALLOC_GC_TEST=poison PHALLOC_STATS=stats.json
        assert_equal "$(jq '.gc.cycles > 1' stats.json)" true
    done
}

test_stacks_reach_main_without_frame_pointers() {
    "$subject" peak >accounts
    assert_equal "$(top inuse_space -focus=in_large | grep '^main ')" "main 0 $((32 << 20))"
    assert_matches "$(top inuse_space -lines -symbolize=force)" '*in_large *subject.c:*'
}

test_cxx_names_are_demangled() {
    LD_PRELOAD=$library PHALLOC_SAMPLE=1B "$build/tests/gc/leaks/leaky_new" >output
    assert_matches "$(top alloc_space)" '*::*'
}

test_unloaded_plugins_at_one_address_keep_their_names() {
    PHALLOC_SAMPLE=16K "$subject" plugins "$build"/tests/gc/leaks/.libs/{first,second,first}.so
    assert_near alloc_space in_first $((2 * 40000 * 256))
    assert_near alloc_space in_second $((40000 * 640))
}

test_the_peak_is_remembered() {
    "$subject" peak >accounts
    assert_near peak_space in_kept $((64 << 20))
    assert_near peak_space in_large 0
    assert_near inuse_space in_kept 0
}

test_a_killed_process_leaves_its_last_peak() {
    assert_status 137 env PHALLOC_PROFILE_PEAKS=on "$subject" peak killed
    assert_near inuse_space in_kept $((60 << 20))
    assert_equal "$(echo profile*)" profile
}

test_a_sleeping_process_answers_a_signal() {
    start_sleeper sleeper PHALLOC_PROFILE_SIGNAL=USR2
    kill -USR2 "$sleeper"
    await "$sleeper" test -e profile
    assert_near inuse_space in_kept $((16 << 20))
    wake_sleeper
}

test_the_program_can_ask_for_a_profile() {
    PHALLOC_PROFILE='' PHALLOC_SAMPLE=on "$subject" on_call >profile
    assert_near inuse_space in_kept $((16 << 20))
    assert_equal "$(PHALLOC_PROFILE='' "$subject" on_call 2>&1 >output)" \
        'subject: phalloc_profile: Operation not supported'
}

test_forks_among_busy_threads_each_leave_a_profile() {
    PHALLOC_PROFILE=%p.gz PHALLOC_PROFILE_PEAKS=on PHALLOC_SAMPLE=4K PHALLOC_STATS=log.jsonl \
        PHALLOC_STATS_INTERVAL=10ms "$subject" busy_forks >accounts
    gzip -t ./*.gz
    assert_equal "$(find . -name '*.gz*' | wc -l)" 21
    assert_equal "$(jq -s 'map(select(.occasion == "exit")) | length' log.jsonl)" 21
}

test_contents_survive_a_mixed_load() {
    LD_PRELOAD=$library PHALLOC_SAMPLE=4K "$build/tests/compatibility/mixed_load" phalloc contents_survive
    assert_matches "$(top alloc_space)" '?*'
}

test_the_collector_loses_no_sampled_block() {
    local barrier source
    for barrier in none snapshot dirty-pages; do
        require_barrier "$barrier"
        for source in malloc api; do
            PHALLOC_GC=collect PHALLOC_GC_BARRIER=$barrier PHALLOC_GC_TEST=poison PHALLOC_GC_MIN=1M \
                PHALLOC_SAMPLE=2K PHALLOC_PROFILE_PEAKS=on PHALLOC_STATS=stats.json \
                "$build/tests/gc/mutator" $source 3 40
            holds '.gc.cycles > 1 and .gc.barrier_failures == 0 and .sample_bytes == 2048'
        done
    done
}

test_the_first_mapping_is_the_program() {
    local sample
    # The first stack starts in libc, or there is no stack.
    for sample in 1B 1G; do
        PHALLOC_SAMPLE=$sample LD_PRELOAD=$library LC_ALL=C.UTF-8 ls >output
        assert_matches "$(env -u PHALLOC_PROFILE go tool pprof -top profile)" $'*File: ls\n*'
    done
}

test_a_profile_alone_starts_no_thread() {
    assert_equal "$(LD_PRELOAD=$library PHALLOC_PROFILE_PEAKS=on grep Threads /proc/self/status)" $'Threads:\t1'
}

# complaint VARIABLE=VALUE...
complaint() {
    env LD_PRELOAD="$library" "$@" true 2>&1
}

test_a_setting_that_cannot_work_costs_one_line() {
    assert_equal "$(complaint PHALLOC_PROFILE=no/file)" \
        "phalloc: cannot write PHALLOC_PROFILE to $PWD/no/file: No such file or directory"
    assert_matches "$(complaint PHALLOC_PROFILE=stderr)" "*PHALLOC_PROFILE=stderr: expected a file's path*"
    assert_matches "$(complaint PHALLOC_SAMPLE=off)" '*ignoring PHALLOC_PROFILE: PHALLOC_SAMPLE is off'
    assert_matches "$(complaint PHALLOC_SAMPLE=2G)" '*ignoring PHALLOC_SAMPLE=2G: *'
    assert_matches "$(complaint PHALLOC_PROFILE= PHALLOC_PROFILE_PEAKS=on)" '*_PEAKS: * names no file'
}

run_tests "$@"
