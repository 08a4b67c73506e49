#!/usr/bin/env bash
# examples/server.cc: its transactions, a kill among them, and a standby that takes over.
# shellcheck source=tests/harness.sh
source "$(dirname "$0")/../harness.sh"

phalloc=$build/cli/phalloc

# ask NAME REQUEST...
ask() {
    python3 -S "$sources/tests/cxx/client.py" "$1.socket" "${@:2}"
}

# answers NAME REQUEST ANSWER
answers() {
    [[ $(ask "$1" "$2" 2>/dev/null) == "$3" ]]
}

# start NAME [OPTION]: sets `server` to its process id.
start() {
    trap 'jobs -p | xargs -r kill -9 2>/dev/null || true' EXIT
    "$build/examples/server" "$1.heap" "$1.socket" "${@:2}" &
    server=$!
    await "$server" answers "$1" 'GET nothing' NONE
}

# Kills the main server while four clients write. Sets `moves` to how many it had acknowledged.
kill_under_load() {
    moves=$(ask main --kill "$1")
    assert_status 137 wait "$1" 2>/dev/null
    ((moves >= 60))
}

# has_every_move NAME: and each whole, with at most one more for each client.
has_every_move() {
    local answer sum
    answer=$(ask "$1" 'GET a' 'GET b')
    sum=${answer##*-}
    assert_equal "$answer" "OK $sum, OK -$sum"
    ((sum >= moves && sum <= moves + 4)) || fail "$moves were acknowledged, and it has $sum"
}

test_a_request_that_fails_changes_nothing() {
    start main
    assert_equal "$(ask main 'SET word two words' 'ADD n 2' 'ADD n 5 new 1 word 1' 'GET n' 'GET new')" \
        'OK, OK, ERROR not a number: two words, OK 2, NONE'
    assert_matches "$(ask main 'DELETE n' 'GET n' '' 'PUT a b')" 'OK, NONE, ERROR *, ERROR *'
    assert_status 1 "$build/examples/server" other.heap main.socket 2>errors
    assert_matches "$(<errors)" '*in use'
}

test_a_restart_finds_all_that_was_acknowledged() {
    start main
    kill_under_load "$server"
    start main
    has_every_move main
}

test_a_standby_follows_and_takes_over() {
    [[ -x $phalloc ]] || skip 'the command is not built'
    start main
    local main=$server sender receiver
    mkfifo stream
    "$phalloc" heap send --follow main.heap >stream &
    sender=$!
    "$phalloc" heap receive copy.heap <stream &
    receiver=$!
    await "$receiver" test -e copy.heap
    start copy --standby
    assert_equal "$(ask main 'SET greeting hello')" OK
    await "$receiver" answers copy 'GET greeting' 'OK hello'
    assert_matches "$(ask copy 'SET a 1' TAKEOVER 'GET greeting')" 'ERROR *read-only*, ERROR *, OK hello'

    kill_under_load "$main"
    kill "$sender"
    wait "$sender"
    wait "$receiver"
    assert_equal "$(ask copy TAKEOVER 'SET greeting goodbye' 'GET greeting')" 'OK, OK, OK goodbye'
    has_every_move copy
}

run_tests "$@"
