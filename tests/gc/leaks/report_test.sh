#!/usr/bin/env bash
# PHALLOC_GC=leaks in whole programs.
# shellcheck disable=SC2016 # the dollars in single quotes are other languages'
# shellcheck source=tests/harness.sh
source "$(dirname "$0")/../../harness.sh"

subjects=$build/tests/gc/leaks
leaky=$subjects/leaky
first=$subjects/.libs/first.so
second=$subjects/.libs/second.so

# watched [VARIABLE=VALUE...] COMMAND...
watched() {
    timeout "$deadline" env LD_PRELOAD="$library" PHALLOC_GC=leaks "$@"
}

# query FILTER [VARIABLE=VALUE...] COMMAND...: what jq makes of the command's report.
query() {
    watched PHALLOC_LEAKS=report.json "${@:2}" >output
    jq --compact-output --raw-output "$1" report.json
}

totals='"\(.direct.bytes) \(.direct.blocks) \(.indirect.bytes) \(.indirect.blocks)"'
callers='[.leaks[].stack[0].function] | unique'

# At Valgrind's usual low addresses, a count such as the loader's time can pass for a pointer.
assert_valgrind_agrees() {
    [[ ${2-} != threads ]] || need_ptrace
    valgrind --leak-check=full --undef-value-errors=no --read-inline-info=no --vgdb=no \
        --aspace-minaddr=0x200000000 --run-libc-freeres=no --run-cxx-freeres=no --log-file=log "$@"
    local expected
    expected=$(awk '/(definitely|indirectly) lost:/ { gsub(/,/, ""); print $4, $7 }' log | xargs)
    assert_matches "$expected" '[1-9]* * * *'
    assert_equal "$(query "$totals" "$@")" "$expected"
}

for scenario in lists rings trees resized every_function threads; do
    eval "test_valgrind_agrees_on_$scenario() { assert_valgrind_agrees \"\$leaky\" $scenario; }"
done

test_valgrind_agrees_on_operator_new() {
    need_ptrace
    assert_valgrind_agrees "$subjects/leaky_new"
}

test_the_text_gives_groups_and_then_a_summary() {
    watched "$leaky" trees 2>errors
    assert_matches "$(<errors)" "\
Direct leak of 3146728 bytes in 2 blocks, allocated by
    #0 new_node* ($leaky+0x*)
Indirect leak of 6480 bytes in 270 blocks, allocated by
    #0 new_node* ($leaky+0x*)
phalloc: leaks in leaky (pid *): 3146728 bytes in 2 blocks direct, \
6480 bytes in 270 blocks indirect"
}

test_no_leak_costs_one_line() {
    assert_matches "$(watched PHALLOC_LEAKS_EXIT=9 "$leaky" nothing 2>&1)" \
        'phalloc: no leaks in leaky (pid *[0-9])'
}

test_every_function_records_its_caller_and_size() {
    assert_equal "$(query "$callers" "$leaky" every_function)" '["every_function"]'
    assert_equal "$(jq -c '[.leaks[].bytes]' report.json)" '[1048576,131072,7,6,5,4,3,2,1,0]'
}

test_every_operator_records_its_caller_demangled() {
    need_ptrace
    assert_matches "$(query "$callers"' | join("|")' "$subjects/leaky_new")" \
        'shop::leak(int)|void shop::leak_under_long_name<shop::Twice<*>()'
}

test_the_static_library_leaves_out_its_own_frames() {
    PHALLOC_GC=leaks PHALLOC_LEAKS=report.json "$subjects/leaky_static" every_function
    assert_equal "$(jq -c "$callers" report.json)" '["every_function"]'
}

test_a_program_without_an_unwind_index_records_the_caller() {
    cc -static -pthread -Wl,--no-eh-frame-hdr "$subjects/leaky-leaky.o" \
        "$build/.libs/libphalloc.a" -o static 2>warnings
    PHALLOC_GC=leaks PHALLOC_LEAKS=report.json PHALLOC_LEAKS_DEPTH=4 ./static one_block
    assert_equal "$(jq -c '[.leaks[].stack[].function]' report.json)" '["one_block"]'
}

test_deeper_stacks_split_groups() {
    local functions='[.leaks[0].stack[].function | sub("[.].*"; "")]'
    assert_equal "$(query "$functions" PHALLOC_LEAKS_DEPTH=4 "$leaky" trees)" \
        '["new_node","trees","run_cleanly","main"]'
    assert_equal "$(jq -c '[.leaks[] | select(.kind == "direct").bytes]' report.json)" \
        '[3145728,1000]'
}

test_addr2line_finds_the_call() {
    local place
    read -ra place < <(query '.leaks[0].stack[0] | "\(.object) \(.offset)"' "$leaky" one_block)
    IFS=': ' read -ra place < <(addr2line -e "${place[@]}")
    assert_equal "$(sed -n "${place[1]}p" "$sources/tests/gc/leaks/leaky.c")" \
        '    lose(malloc(100));'
}

test_odd_names_are_escaped() {
    local name=$'a"b\\c\nd\e'
    cp "$leaky" "$name"
    assert_equal "$(query '.leaks[0].stack[0].object' "./$name" one_block)" "$PWD/$name"
    watched "./$name" one_block 2>errors
    assert_equal "$(grep -cF 'a"b\c\x0ad\x1b' errors)" 2
}

test_the_exit_status_changes_and_output_is_flushed() {
    assert_status 23 watched PHALLOC_LEAKS_EXIT=23 PHALLOC_LEAKS=off \
        "$leaky" buffered_output &>output
    assert_equal "$(<output)" unflushed
    assert_status 2 watched PHALLOC_LEAKS_EXIT=23 "$leaky" unknown 2>errors
}

test_a_child_reports_only_its_own_leaks() {
    need_ptrace
    assert_status 7 watched PHALLOC_LEAKS_EXIT=7 PHALLOC_LEAKS=%p.json "$leaky" forks >statuses
    assert_equal "$(xargs <statuses)" '0 7'
    assert_equal "$(jq -r "$totals" ./*.json | sort)" $'100 1 0 0\n120 3 5220 111'
}

test_closed_stderr_and_a_new_directory_lose_no_report() {
    watched "$leaky" closed_stderr 2>errors
    assert_matches "$(<errors)" 'Direct leak of 100 bytes in 1 block,*'
    assert_equal "$(query "$totals" "$leaky" closed_stderr)" '100 1 0 0'
    assert_equal "$(<data)" ''
}

test_a_report_on_request_counts_the_leaks() {
    watched PHALLOC_LEAKS=off "$leaky" on_request >output
    assert_matches "$(<output)" $'phalloc: no leaks in *\nDirect leak of 100 bytes*one_block*'
}

test_a_signal_asks_for_a_report() {
    assert_equal "$(query "$totals" PHALLOC_LEAKS_SIGNAL=USR2 "$leaky" signalled)" '100 1 0 0'
}

test_unloaded_plugins_at_one_address_keep_their_names() {
    local stacks='[.leaks[] | "\(.blocks) \([.stack[].function] | join(" "))"]'
    local command=("$leaky" plugins "$first" "$second" "$first")
    assert_equal "$(query "$stacks" PHALLOC_LEAKS_DEPTH=3 "${command[@]}")" \
        '["1 in_second enter plugins","2 in_first enter plugins"]'
    assert_equal "$(uniq output | wc -l) address" '1 address'
}

test_a_replaced_file_gives_no_wrong_name() {
    cp "$first" "$second" .
    assert_equal "$(query '.leaks[0].stack[0] | "\(.function) \(.object)"' \
        "$leaky" replaced_plugin ./first.so second.so)" "null $PWD/./first.so"
}

test_a_held_loader_lock_stops_nothing() {
    need_ptrace
    assert_equal "$(query "$totals" PHALLOC_LEAKS_DEPTH=8 "$leaky" loader_locked "$first")" \
        '256 1 0 0'
}

assert_clean() {
    assert_equal "$1: $(query "$totals" PHALLOC_LEAKS_DEPTH=16 "$@")" "$1: 0 0 0 0"
}

test_clean_programs_show_no_leak() {
    need_ptrace
    assert_clean ls -l /usr
    assert_clean /usr/bin/python3 -c 'import json, threading; threading.Thread().start()'
    assert_clean sqlite3 :memory: 'create table t(a); insert into t values (1); select * from t'
    assert_clean git --version
    assert_clean lua5.4 -e 'print(("x"):rep(1000))'
}

run_tests "$@"
