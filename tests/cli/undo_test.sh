#!/usr/bin/env bash
# The way back from phalloc heap gc and restore, on files that tests/cli/hidden.c makes.
# shellcheck source=tests/harness.sh
source "$(dirname "$0")/../harness.sh"

hidden=$build/tests/cli/hidden
phalloc=$build/cli/phalloc

heap() {
    "$phalloc" heap "$@"
}

# printed SUBCOMMAND: the first such command line in the file "output".
printed() {
    grep -am 1 "^  .* heap $1 " output
}

# paste_in LINE: as a user would, in some other directory.
paste_in() {
    (cd / && bash -c "$1") >/dev/null
}

names() {
    heap snapshots --json "$1" | jq -r 'map(.name) | join(" ")'
}

kib_on_disk() {
    echo $(($(heap info --json "$1" | jq .file_bytes) / 1024))
}

# gc_until CALL NUMBER ARGUMENT...: kills gc as it makes that system call for that time.
gc_until() {
    (strace -o /dev/null -e trace="$1" -e inject="$1:signal=KILL:when=$2" \
        "$phalloc" heap gc "${@:3}" >output && :) 2>/dev/null
}

test_a_pointer_just_past_the_end_keeps_its_block_unless_told_otherwise() {
    "$hidden" make h 10
    assert_equal "$(heap gc -n --json h | jq -c '.walk | [.past_end, .unreached.blocks]')" \
        '[{"blocks":1,"bytes":2048},10]'
    assert_matches "$(heap gc h)" "*2.0 KiB of that is reachable only through*"
    heap gc --past-end h >/dev/null
    assert_equal "$("$hidden" check h)" '0 1'
    local array
    array=$(printf %#x $(($(heap dump --json h next | jq -r .address) - 1)))
    assert_equal "$(heap dump --json h "$array" | jq -r .root)" next
    assert_status 5 heap dump --no-past-end h "$array" >/dev/null
    assert_status 2 heap gc --past-end --no-past-end h 2>/dev/null
    heap gc --no-past-end h >/dev/null
    assert_equal "$("$hidden" check h)" '0 0'
}

test_the_undo_restores_every_block_whatever_the_path_has_in_it() {
    local path
    for path in h "it's a \$(touch x) \\ \"heap\" *!" $'line\nbreak\xff\'' ./-dash куча; do
        "$hidden" make "$path" 100
        heap gc "$path" >output
        assert_equal "$("$hidden" check "$path")" '0 1'
        paste_in "$(printed restore)"
        assert_equal "$("$hidden" check "$path")" '100 1'
        heap gc --json "$path" >output
        paste_in "$(jq -r .undo_command output)"
        assert_equal "$("$hidden" check "$path")" '100 1'
        assert_status 0 heap diff "$path" "$(jq -r .snapshot output)" >/dev/null
    done
}

test_the_undo_outlasts_the_reuse_of_the_blocks_and_later_snapshots() {
    "$hidden" make h 300
    heap gc h >output
    "$hidden" make h 200
    "$hidden" keep h 5
    heap prune --keep 0 h >/dev/null
    paste_in "$(printed restore)"
    assert_equal "$("$hidden" check h)" '300 1'
    heap verify h >/dev/null
}

test_each_run_that_frees_keeps_a_snapshot_and_one_command_gives_all_the_space_back() {
    "$hidden" make h 300
    heap gc h >/dev/null
    "$hidden" make h 200
    heap gc h >/dev/null
    local kept
    kept=$(names h)
    assert_matches "$kept" 'before-gc-???????? before-gc-????????'
    (($(kib_on_disk h) > 8000))

    heap gc --json h >output
    assert_equal "$(jq -c '[.freed.blocks, .snapshot, .undo_command]' output) $(names h)" "[0,null,null] $kept"
    heap gc h >output
    assert_status 1 printed restore
    paste_in "$(printed prune)"
    assert_equal "$(names h)" ''
    (($(kib_on_disk h) < 1000))
    heap gc h >output
    assert_status 1 grep snapshot output
}

test_a_dry_run_and_no_snapshot_keep_none() {
    "$hidden" make h 300
    assert_equal "$(heap gc -n --json h | jq -c '[.snapshot, .prune_command]')" '[null,null]'
    assert_equal "$(heap gc --no-snapshot --json h | jq -c '[.freed.blocks, .snapshot]')" '[300,null]'
    assert_equal "$(names h)" ''
    (($(kib_on_disk h) < 1000))
}

# The collection may be complete by the time of the kill, and then the next run has nothing to undo.
test_after_a_kill_at_any_sync_the_first_snapshot_has_every_block() {
    need_ptrace
    "$hidden" make first 100
    local sync=0 resumed=0 kept
    while cp --sparse=always first h && ! gc_until fdatasync $((++sync)) h; do
        heap gc --json h >output
        kept=$(names h)
        assert_matches "$kept" 'before-gc-????????'
        [[ $(jq .is_resumed output) == false ]] || resumed=$((resumed + 1))
        [[ $(jq .freed.blocks output) == 0 ]] || assert_equal "$(jq -r .snapshot output)" "$kept"
        assert_equal "$("$hidden" check h)" '0 1'
        heap restore h "$kept" >/dev/null
        assert_equal "$("$hidden" check h)" '100 1'
    done
    ((resumed >= 3))
}

# The sweep commits after 256 MiB.
test_a_sweep_that_is_resumed_can_be_undone_whole_or_from_there() {
    need_ptrace
    "$hidden" make first 100
    "$hidden" leak first 80
    local sync=0
    until [[ -e h && $("$hidden" check h) == '0 1' ]]; do
        cp --sparse=always first h
        assert_status 137 gc_until fdatasync $((++sync)) h
    done
    "$hidden" note h
    heap gc --json h >output
    assert_equal "$(jq -c '[.is_resumed, .freed.blocks]' output)" '[true,180]'
    paste_in "$(jq -r .undo_last_run_command output)"
    heap dump h note >/dev/null
    assert_equal "$(heap gc -n --json h | jq '.walk.unreached.blocks | 0 < . and . < 80')" true
    paste_in "$(jq -r .undo_command output)"
    assert_equal "$("$hidden" check h) $(heap gc -n --json h | jq .walk.unreached.blocks)" '100 1 180'
}

test_work_that_was_saved_under_the_other_rule_is_not_resumed() {
    need_ptrace
    "$hidden" make first 100
    local sync=0 saved=0
    while cp --sparse=always first h && ! gc_until fdatasync $((++sync)) --no-past-end --no-snapshot h &&
        [[ $("$hidden" check h) == '100 1' ]]; do
        [[ $(heap info --json h | jq .is_collecting) == false ]] || saved=$((saved + 1))
        assert_equal "$(heap gc --json h | jq .is_resumed) $("$hidden" check h)" 'false 0 1'
    done
    ((saved >= 2))
}

test_nothing_is_freed_unless_the_table_of_snapshots_has_room_for_the_undo() {
    "$hidden" make h 100
    local count
    for count in 1022 1023; do
        "$hidden" fill h "$count"
        assert_status 1 heap gc h 2>errors
        assert_matches "$(<errors)" "phalloc: h: * $count snapshots*"
        assert_equal "$("$hidden" check h)" '100 1'
    done
    heap prune h own-1 own-2 >/dev/null
    heap gc h >output
    assert_equal "$("$hidden" check h)" '0 1'
    paste_in "$(printed restore)"
    assert_equal "$("$hidden" check h)" '100 1'
}

# fill_disk KIB: leaves so much free.
fill_disk() {
    head -c "$1"K /dev/zero >disk/gap
    cat /dev/zero >>disk/filler 2>/dev/null || rm disk/gap
}

use_a_small_disk() {
    mkdir disk
    mount -t tmpfs -o size=24M none disk
    local free outcomes=
    for free in 0 1000 4000 12000; do
        rm -f disk/*
        "$hidden" make disk/h 300
        fill_disk "$free"
        if ! heap gc disk/h >output 2>errors; then
            assert_matches "$(<errors) $("$hidden" check disk/h)" '*No space left*300 1'
            outcomes+=' refused'
            continue
        fi
        outcomes+=' freed'
        (($(df --output=avail disk | tail -n 1) > 1000))
        cp --sparse=always disk/h copy
        heap restore copy "$(names copy)" >/dev/null
        assert_equal "$("$hidden" check disk/h) $("$hidden" check copy)" '0 1 300 1'
        fill_disk 0
        paste_in "$(printed prune)"
        (($(kib_on_disk disk/h) < 1000))
        heap verify disk/h >/dev/null
    done
    assert_equal "$outcomes" ' refused refused freed freed'
}

test_a_full_disk_loses_no_block_and_does_not_keep_the_space_from_coming_back() {
    local unshare=(unshare --mount)
    ((EUID == 0)) || unshare+=(--map-root-user)
    "${unshare[@]}" mount -t tmpfs none . 2>/dev/null || skip 'a tmpfs cannot be mounted'
    export hidden phalloc
    "${unshare[@]}" bash -euo pipefail -c "$(declare -f); use_a_small_disk"
}

test_what_a_restore_replaces_outlasts_later_snapshots() {
    "$hidden" make h 10
    "$hidden" fill h 1
    "$hidden" make h 20
    heap restore h own-0 >output
    assert_equal "$("$hidden" check h)" '10 1'
    "$hidden" keep h 5
    paste_in "$(printed restore)"
    assert_equal "$("$hidden" check h)" '20 1'
}

run_tests "$@"
