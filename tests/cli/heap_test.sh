#!/usr/bin/env bash
# phalloc heap, on files that tests/cli/sample.c makes.
# shellcheck source=tests/harness.sh
source "$(dirname "$0")/../harness.sh"

sample=$build/tests/cli/sample

heap() {
    "$build/cli/phalloc" heap "$@"
}

# ask STATUS FILTER COMMAND...: what jq makes of the command's JSON.
ask() {
    assert_status "$1" heap "${@:3}" --json >answer
    jq -c "$2" answer
}

listing() (
    shopt -s dotglob
    echo *
)

# Spoils the file where the middle of the long list lies.
damage() {
    local offset
    offset=$(grep -obUa needle "$1" | sed -n '600s/:.*//p')
    printf x | dd of="$1" bs=1 seek="$offset" conv=notrunc status=none
}

test_each_command_has_help_with_an_example_and_json() {
    local name
    for name in info verify snapshots diff restore prune copy gc dump; do
        assert_matches "$(heap "$name" --help)" "*--json*For example:*phalloc heap $name *"
        assert_status 2 heap "$name" 2>/dev/null
    done
}

test_a_file_that_is_missing_or_foreign_is_named_and_left_alone() {
    echo 'some text' >text
    local words
    for words in info verify snapshots prune gc 'diff 1' 'restore 1' 'copy new' 'dump root'; do
        read -ra words <<<"$words"
        assert_status 1 heap "${words[0]}" text "${words[@]:1}" 2>errors
        assert_equal "$(<errors)" 'phalloc: text: the file is not a phalloc heap'
        assert_status 1 heap "${words[0]}" missing "${words[@]:1}" 2>errors
        assert_matches "$(<errors)" 'phalloc: missing: *No such file*'
    done
    assert_equal "$(listing) $(<text)" 'errors text some text'
}

test_info_names_the_roots_and_the_walk_counts_by_root_and_class() {
    "$sample" make h >/dev/null
    assert_equal "$(ask 0 '[.roots[].name, .snapshots, .has_writer, .walk]' info h)" \
        '["a \"long\" list","короткий\tсписок","counters",1,false,null]'
    assert_equal "$(ask 0 '.walk | [.roots[].reached.blocks, .unreached, .outside_words.count]' info -w h)" \
        '[1000,3,1,{"blocks":100,"bytes":6400},1]'
    assert_equal "$(jq -c '.walk.classes | map([.size, .used.blocks]) + [.[0].unused_bytes]' answer)" \
        "[[64,1103],[null,1],$((2 * 65536 - 1103 * 64))]"
    assert_matches "$(heap info --walk h)" '*a "long" list*короткий\\*список*garbage * 100 blocks*dangling*'
}

test_gc_frees_the_ring_and_a_dry_run_does_not() {
    "$sample" make h >/dev/null
    cp h before
    assert_equal "$(ask 0 '[.walk.unreached.blocks, .freed.blocks]' gc --dry-run h)" '[100,0]'
    cmp h before
    assert_matches "$(heap gc h)" 'freed * 100 blocks, 6.2 KiB*'
    assert_equal "$(ask 0 '[.walk.used.blocks, .freed.blocks]' gc --memory 1k h)" '[1004,0]'
    assert_equal "$(ask 0 .is_collecting gc --cancel h)" false
    assert_status 2 heap gc --memory lots h 2>/dev/null
    "$sample" check h
}

test_gc_frees_what_only_a_program_held_once_that_has_ended() {
    "$sample" make h >/dev/null
    PHALLOC_PERSIST=own PHALLOC_PERSIST_MEMORY=4M "$sample" hold h
    assert_equal "$(ask 0 '.freed.blocks >= 4000' gc h)" true
    "$sample" check h
}

test_gc_refuses_a_heap_with_no_roots() {
    "$sample" bare h
    cp h before
    assert_status 1 heap gc h 2>errors
    assert_status 1 heap gc --dry-run h 2>>errors
    assert_matches "$(<errors)" '*has no roots*has no roots*'
    cmp h before
}

test_damage_is_listed_and_gc_then_frees_nothing() {
    "$sample" make h >/dev/null
    assert_equal "$(ask 0 .is_sound verify h)" true
    damage h
    assert_matches "$(ask 3 '[.fault_count, .faults[]]' verify h)" '?1,*the page at 0x* fails its checksum"?'
    assert_status 3 heap copy h new 2>/dev/null
    assert_equal "$(listing)" 'answer h'
    assert_equal "$(ask 3 '[.freed.blocks, .lost_and_found.blocks > 1]' gc h 2>errors)" '[0,true]'
    assert_matches "$(<errors)" '*nothing was freed'
    assert_equal "$(ask 3 '[.roots[-1].name, .walk.unreached.blocks]' info -w h)" '["lost+found",0]'
}

test_diff_counts_blocks_and_names_roots() {
    "$sample" make h >/dev/null
    assert_equal "$(ask 0 .changed.blocks diff h made)" 0
    "$sample" change h
    assert_equal "$(ask 5 '[.added.blocks, .removed.blocks, .changed.blocks, .roots, (.blocks | length)]' diff -b h made)" \
        '[1,1,1,[{"change":"changed","name":"короткий\tсписок"}],3]'
    assert_status 0 heap diff h made made >/dev/null
    assert_status 1 heap diff h unmade 2>errors
    assert_matches "$(<errors)" "*'unmade' does not exist"
}

test_restore_can_be_undone() {
    "$sample" make h >/dev/null
    "$sample" change h
    heap gc --no-past-end h >/dev/null
    local kept
    kept=$(ask 0 .kept restore h made)
    assert_status 0 heap diff h made >/dev/null
    assert_matches "$(heap restore h "$kept")" "Restored snapshot $kept.*"
    assert_equal "$(ask 5 .removed.blocks diff h made)" 101
    "$sample" check h
}

test_prune_drops_the_oldest_that_have_no_name() {
    "$sample" make h >/dev/null
    for _ in 1 2 3; do "$sample" change h; done
    local numbers
    numbers=$(ask 0 'map(.number)' snapshots h)
    assert_equal "$(ask 0 '.dropped | map(.number)' prune -n --keep 1 h)" "$(jq -c '.[1:3]' <<<"$numbers")"
    assert_equal "$(ask 0 .dropped prune --older-than 60min h)" '[]'
    assert_status 1 heap prune h made unmade 2>/dev/null
    assert_equal "$(ask 0 'map(.number)' snapshots h)" "$numbers"
    assert_matches "$(heap prune --keep 1 h)" '*Dropped 2 snapshot*'
    heap prune h made >/dev/null
    assert_equal "$(ask 0 'map(.number)' snapshots h)" "$(jq -c '.[3:]' <<<"$numbers")"
    heap verify h >/dev/null
}

test_dump_shows_a_block_and_the_path_to_it() {
    local ring second
    ring=$("$sample" make h)
    assert_equal "$(ask 5 '[.size, .root, .path]' dump h "$ring")" '[64,null,[]]'
    second=$(ask 0 '.words[0].points_to' dump h $'короткий\tсписок' | jq -r .)
    assert_equal "$(ask 0 '[.root, .path_length, .path[1]]' dump h "$(printf %#x $((second + 9)))")" \
        "[\"короткий\\tсписок\",2,\"$second\"]"
    # The long list was built from its end, in address order.
    second=$(printf %#x $(($(ask 0 .address dump h 'a "long" list' | jq -r .) - 20 * 64)))
    assert_equal "$(ask 0 '[.path_length, (.path | length, .[8], .[-1])]' dump h "$second")" \
        "[21,17,null,\"$second\"]"
    assert_matches "$(heap dump h "$second")" '*-> 0x*needle*Path from the root a "long" list*...*'
    assert_status 1 heap dump h 0x10 2>/dev/null
    assert_status 1 heap dump h nothing 2>/dev/null
}

has_writer() {
    [[ $(ask 0 .has_writer info h) == true ]]
}

test_copy_is_consistent_while_the_program_commits() {
    "$sample" make h >/dev/null
    "$sample" count h &
    local writer=$! round
    # shellcheck disable=SC2064 # the variable is gone by then
    trap "kill $writer" EXIT
    await "$writer" has_writer
    for round in 1 2 3 4 5; do
        heap copy h "copy$round" >/dev/null
        "$sample" check "copy$round"
    done
    assert_status 4 heap gc h 2>/dev/null
    assert_status 4 heap restore h made 2>/dev/null
    heap verify h >/dev/null
    assert_equal "$(ask 0 '[.snapshots, .log_bytes, .file_bytes < 1000000]' info copy5)" '[0,0,true]'
    assert_equal "$(stat -c %a copy5)" 600
    assert_status 1 heap copy h copy1 2>errors
    assert_matches "$(<errors)" '*copy1*File exists'
}

test_a_terminal_gets_a_progress_bar_and_a_pipe_does_not() {
    "$sample" make h >/dev/null
    assert_equal "$(heap verify h 2>&1 >/dev/null)" ''
    assert_matches "$(python3 -c 'import pty, sys; pty.spawn(sys.argv[1:])' "$build/cli/phalloc" heap verify h)" \
        '*verifying *%*are sound*'
}

run_tests "$@"
