#!/usr/bin/env bash
# phalloc heap send, receive and sums, on files that tests/cli/sample.c makes.
# shellcheck source=tests/harness.sh
source "$(dirname "$0")/../harness.sh"
PATH=$build/cli:$PATH

sample=$build/tests/cli/sample

# Names a heap's contents: the digest is the third number of the first frame of its sums.
digest() {
    phalloc heap sums "$@" >listed
    od -An -tx8 -j56 -N8 listed
}

assert_replica() {
    local wanted
    wanted=$(digest "$1")
    assert_equal "$(digest "$2")" "$wanted"
    phalloc heap verify "$2" >/dev/null
}

# update FROM TO FLAG...: sends what TO lacks.
update() {
    phalloc heap sums "$2" | phalloc heap send --base - "$1" >stream
    phalloc heap receive "${@:2}" <stream >/dev/null
}

# refused STATUS PATTERN REPLICA FLAG...: the input is refused, and the replica stays as it was.
refused() {
    local before
    before=$(digest "$3")
    assert_status "$1" phalloc heap receive "${@:3}" 2>errors
    assert_matches "$(<errors)" "phalloc: $3: *$2*; nothing has changed"
    assert_equal "$(digest "$3")" "$before"
    [[ ! -e $3 ]] || phalloc heap verify "$3" >/dev/null
    assert_equal "$(find . -name '.phalloc*')" ''
}

# Each of these commits once.
change() {
    "$sample" change "$1"
}

start() {
    "$sample" make heap >/dev/null
    phalloc heap send heap | phalloc heap receive replica >/dev/null
}

test_a_file_of_format_1_is_sent_as_it_is() {
    gunzip <"$sources/tests/persist/version1.heap.gz" | tee untouched >heap
    phalloc heap send heap | phalloc heap receive replica >/dev/null
    assert_replica heap replica
    cmp heap untouched
}

test_a_whole_heap_arrives_and_its_program_can_use_it() {
    start
    assert_replica heap replica
    "$sample" check replica
    assert_equal "$(phalloc heap info --json replica | jq -c '[.received_commit, .snapshots]')" \
        "[$(phalloc heap info --json heap | jq .commit),0]"
}

test_an_increment_has_only_the_pages_that_differ() {
    start
    change heap
    phalloc heap sums replica >base
    phalloc heap send --base base heap >by-sums
    phalloc heap send --since made heap >by-snapshot
    phalloc heap copy --snapshot made heap copy >/dev/null
    local pages
    pages=$(phalloc heap receive --json replica <by-sums | jq .pages)
    ((pages >= 2 && pages <= 6 && $(stat -c %s by-sums) < pages * 4096 + 400))
    assert_equal "$(phalloc heap receive --json copy <by-snapshot | jq .pages)" "$pages"
    assert_replica heap replica
    assert_replica heap copy
}

test_a_chain_of_backups_is_restored_in_its_order() {
    "$sample" make heap >/dev/null
    phalloc heap send --save-sums sums heap >day0
    change heap
    phalloc heap send --base sums --save-sums sums heap >day1
    phalloc heap gc --no-past-end heap >/dev/null
    phalloc heap send --base sums --save-sums sums heap >day2
    refused 6 'no replica to apply it to' replica <day1
    phalloc heap receive replica <day0 >/dev/null
    refused 6 'based on another commit' replica <day2
    cat day1 day2 | phalloc heap receive replica >/dev/null
    assert_replica heap replica
    refused 6 'already' replica <day2
    refused 6 'older than the replica' replica <day0
    phalloc heap receive --force replica <day0 >/dev/null
    assert_equal "$(digest replica)" "$(digest --snapshot made heap)"
}

test_a_stream_that_is_cut_damaged_or_foreign_is_refused() {
    start
    change heap
    phalloc heap send heap >stream
    sed 's/needle/noodle/' stream >damaged
    local name
    for name in replica absent; do
        refused 1 'is empty' $name </dev/null
        refused 1 'has been cut, after 9000 bytes' $name < <(head -c 9000 stream)
        refused 1 'has been cut' $name < <(head -c -1 stream)
        refused 3 'is damaged' $name <damaged
        refused 1 'not come from the right phalloc command' $name <heap
        refused 1 'version' $name < <(head -c 15 stream && echo 2)
    done
    [[ ! -e absent ]]
}

test_another_heap_is_refused_even_by_force() {
    start
    "$sample" make other >/dev/null
    cp replica untouched
    phalloc heap send other >stream
    refused 6 'meant for another heap' replica --force <stream
    cmp replica untouched
    phalloc heap sums replica >base
    assert_status 6 phalloc heap send --base base other >stream 2>errors
    assert_matches "$(<errors)$(<stream)" '*belongs to another heap'
    echo text >text
    phalloc heap send heap >stream
    assert_status 1 phalloc heap receive text <stream 2>/dev/null
    assert_equal "$(<text)" text
}

damage() {
    local offset
    offset=$(grep -obUa needle "$1" | sed -n '600s/:.*//p')
    printf x | dd of="$1" bs=1 seek="$offset" conv=notrunc status=none
}

test_damage_is_never_sent_and_a_whole_stream_repairs_a_replica() {
    start
    damage replica
    assert_status 3 phalloc heap send replica >stream 2>/dev/null
    refused 1 '' absent <stream
    phalloc heap send heap | phalloc heap receive replica >/dev/null
    assert_replica heap replica
}

test_after_a_takeover_nothing_is_overwritten_that_only_one_side_has() {
    start
    update replica behind
    change heap
    update heap replica
    change replica
    # The old primary is refused, whether it sends all or an increment.
    phalloc heap send heap >stream
    refused 6 'has commits of its own' replica <stream
    phalloc heap sums replica | phalloc heap send --base - heap >stream
    refused 6 'has commits of its own' replica <stream
    # It can become a replica, unless it has gone on. Other replicas can follow the new primary.
    cp heap gone-on
    phalloc heap gc --no-past-end gone-on >/dev/null
    update replica heap
    assert_replica replica heap
    update replica behind
    assert_replica replica behind
    phalloc heap send replica >stream
    refused 6 'has commits of its own' gone-on <stream
    update replica gone-on --force
    assert_replica replica gone-on
}

test_a_primary_from_an_old_backup_does_not_overwrite_a_newer_replica() {
    start
    phalloc heap copy heap backup >/dev/null
    change heap
    update heap replica
    phalloc heap gc backup >/dev/null
    phalloc heap send backup >stream
    refused 6 'the sender has diverged' replica <stream
}

test_nor_does_one_that_cp_has_put_back() {
    start
    cp heap backup
    change heap
    update heap replica
    cp backup heap
    "$sample" bare heap
    assert_equal "$(phalloc heap info --json heap | jq .commit)" \
        "$(phalloc heap info --json replica | jq .received_commit)"
    phalloc heap send heap >stream
    refused 6 'the sender has diverged' replica <stream
}

test_a_new_primary_can_go_back_to_what_it_had_received() {
    start
    phalloc heap copy replica second >/dev/null
    phalloc heap gc --json replica >report
    update replica second
    phalloc heap restore replica "$(jq -r .snapshot report)" >/dev/null
    update replica second
    assert_replica replica second
}

test_saved_sums_never_replace_another_file() {
    start
    assert_status 1 phalloc heap send --save-sums replica heap >stream 2>errors
    assert_matches "$(<errors)$(<stream)" '*is not replaced'
    assert_replica heap replica
}

has_commits() {
    (($(wc -l <log) >= $1))
}

follow() {
    mkfifo pipe
    phalloc heap send --follow heap >pipe 2>sender-errors &
    sender=$!
    : >log
    phalloc heap receive --verbose replica <pipe >log 2>errors &
    receiver=$!
    "$sample" count heap &
    program=$!
    trap 'kill -9 $sender $receiver $program 2>/dev/null || true' EXIT
    await $receiver has_commits 5
}

test_a_standby_can_be_read_and_takes_over_with_the_last_commit() {
    "$sample" make heap >/dev/null
    follow
    phalloc heap copy replica read-meanwhile >/dev/null
    "$sample" check read-meanwhile
    assert_status 4 phalloc heap gc replica 2>/dev/null
    kill -9 $program
    wait $program 2>/dev/null || true
    kill $sender
    wait $sender
    wait $receiver
    assert_replica heap replica
    "$sample" check replica
}

is_at_latest() {
    [[ $(tail -1 log) == *"commit $(phalloc heap info --json heap | jq .commit),"* ]]
}

# Each run ends with a checkpoint, and lengthens the heap or frees a part of it.
test_a_follower_keeps_up_across_checkpoints_collections_and_restores() {
    local web=$build/tests/replicate/web round
    "$web" make 1 1000 heap
    mkfifo pipe
    : >log
    phalloc heap send --follow heap >pipe &
    sender=$!
    phalloc heap receive --verbose replica <pipe >log &
    receiver=$!
    trap 'kill -9 $sender $receiver 2>/dev/null || true' EXIT
    for round in 1 2 3; do
        "$web" change $round 1000 heap
        await $receiver is_at_latest
        phalloc heap gc --no-past-end --json heap >report
    done
    phalloc heap restore heap "$(jq -r .snapshot report)" >/dev/null
    kill $sender
    wait $sender
    wait $receiver
    assert_replica heap replica
    "$web" check no-past-end replica >/dev/null
}

test_a_standby_whose_sender_dies_has_a_whole_commit_and_catches_up() {
    "$sample" make heap >/dev/null
    follow
    kill -9 $sender $program
    wait $sender $program 2>/dev/null || true
    assert_status 1 wait $receiver
    assert_matches "$(<errors)" '*has been cut*stays at*'
    phalloc heap copy replica copy >/dev/null
    "$sample" check copy
    update heap replica
    assert_replica heap replica
}

test_neither_end_goes_on_with_a_file_that_has_lost_its_name() {
    local name
    for name in heap replica; do
        (
            mkdir "of-$name" && cd "of-$name"
            "$sample" make heap >/dev/null
            follow
            mv $name moved
            assert_status 1 wait $receiver
            assert_status 1 wait $sender
            assert_matches "$(cat errors sender-errors)" "*$name: the file has been moved*"
        )
    done
}

test_each_end_notices_that_the_other_has_gone() {
    start
    mkfifo silent
    assert_status 1 phalloc heap receive --timeout 10ms replica <>silent 2>errors
    assert_matches "$(<errors)" '*stalled*'
    assert_status 1 bash -o pipefail -c 'phalloc heap send --follow --since made heap | true' 2>errors
    assert_matches "$(<errors)" '*Broken pipe*'
}

run_tests "$@"
