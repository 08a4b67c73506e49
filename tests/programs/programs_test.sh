#!/usr/bin/env bash
# Real programs must print under phalloc exactly what they print without it: with the collector off,
# with compaction all the time, with frequent cycles that poison what they reclaim, and with free ignored as well.
# shellcheck source=tests/harness.sh
source "$(dirname "$0")/../harness.sh"
# shellcheck source=tests/gc/modes.sh
source "$sources/tests/gc/modes.sh"
# shellcheck source=tests/compare.sh
source "$sources/tests/compare.sh"

inputs=$sources/tests/programs/inputs
bench_inputs=$sources/bench/inputs

# A cycle whenever the heap has grown by a twentieth.
pace=(PHALLOC_GC_MIN=64K PHALLOC_GC_GROWTH=5)

# Minor cycles are asked only of programs that make plenty of short-lived garbage.
marking=$used_barrier

# match_collected TEST_SETTING CONDITION PROGRAM WORK...
match_collected() (
    echo "with PHALLOC_GC_TEST=$1"
    mkdir "$1"
    cd "$1"
    ln -s ../expected .
    launcher+=(PHALLOC_GC=collect PHALLOC_GC_TEST="$1" "${pace[@]}")
    match_expected "${@:4}"
    was_reported "$3" "$2" || fail "$3 never had $2"
)

# match_compacted PROGRAM WORK...
match_compacted() (
    (($(getconf PAGESIZE) == 4096)) || return 0
    echo "with compaction all the time"
    mkdir compacted
    cd compacted
    ln -s ../expected .
    library+=" $build/tests/programs/.libs/compactor.so"
    match_expected "${@:2}"
    was_reported "$1" '.compact.passes > 0' || fail "$1 was never compacted"
)

# check PROGRAM WORK...
check() {
    if [[ $mode == auto ]]; then
        compare "$@"
        need_ptrace
        match_compacted "$@"
    else
        # The runs without the collector would only be repeated.
        need_ptrace
        record_expected "${@:2}"
    fi
    # The barriers' tests make this run for some programs, and `./dev soak` for all.
    if [[ $mode != auto || -n ${FULL-} ]]; then
        match_collected poison '.gc.cycles > 0' "$@"
    fi
    match_collected ignore-free "$marking and .gc.reclaimed_bytes > 0" "$@"
}

check_command() {
    check "${1##*/}" once "$@"
}

test_python() {
    PYTHONMALLOC=malloc check_command /usr/bin/python3 "$bench_inputs/orders.py"
}

test_python_threads_and_fork() {
    PYTHONMALLOC=malloc check_command /usr/bin/python3 "$inputs/workers.py"
}

test_perl() {
    check_command perl "$bench_inputs/concordance.pl"
}

test_ruby() {
    check_command ruby "$bench_inputs/logs.rb"
}

test_ruby_fibers() {
    check_command ruby "$inputs/fibers.rb"
}

test_bash() {
    check_command bash "$inputs/inventory.sh"
}

test_gawk() {
    check_command gawk -f "$inputs/words.awk"
}

test_z3() {
    check_command z3 "$inputs/puzzles.smt2"
}

validate_and_query() {
    gawk -f "$inputs/catalogue.awk" >catalogue.xml
    once xmllint --valid --noent --format catalogue.xml
    once xmllint --stream --valid catalogue.xml
    once xmllint --noent --xpath '//item[contains(id(@see), "1999")]/name' catalogue.xml
}

test_xmllint() {
    check xmllint validate_and_query
}

test_lua() {
    marking=$marked_as_asked check_command lua5.4 "$bench_inputs/expressions.lua"
}

test_sqlite() {
    check_command sqlite3 -bail :memory: ".read '$bench_inputs/ledger.sql'"
}

test_jq() {
    marking=$marked_as_asked check_command jq -n -c -f "$bench_inputs/events.jq"
}

test_gcc() {
    check cc1plus once g++ -O2 -S -o - "$bench_inputs/routes.cpp"
}

test_node() {
    check_command node "$inputs/buffers.js"
}

test_java() {
    check_command java -XX:-UsePerfData "$inputs/Archives.java"
}

# Each change of level makes the decoder drop a dictionary. It frees little else, and a few stale
# words could keep all of that.
compress_and_expand() {
    local level
    seq 600000 | "${under[@]}" xz -T2 -3 --block-size=256KiB >numbers.xz
    for level in 0 1 0 1 0 1 0 1 0 1 0 1; do
        seq 100 | xz -T1 "-$level" >>numbers.xz
    done
    cksum numbers.xz
    once xz -T2 -dc numbers.xz | cksum
}

test_xz() {
    check xz compress_and_expand
}

commit_and_pack() {
    local round
    # Inside a hook, these would point at the project's own repository.
    unset "${!GIT_@}"
    export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1 GIT_{AUTHOR,COMMITTER}_NAME=Test \
        GIT_{AUTHOR,COMMITTER}_EMAIL=test@example.org GIT_{AUTHOR,COMMITTER}_DATE='1000000000 +0000'
    once git init --quiet --initial-branch=main
    for round in {2..9}; do
        seq 60000 | sed "0~${round}01d" | split -l 1000 - part
        once git add .
        once git commit --quiet --message "Round $round"
    done
    once git -c pack.threads=2 repack --quiet -adf
    once git fsck --strict
    once git log --patch
    once git blame partaa
}

test_git() {
    check git commit_and_pack
}

redis_has_saved() {
    [[ $(redis-cli -s socket info persistence) == *rdb_bgsave_in_progress:0* ]]
}

# Debian's redis-server is linked to jemalloc, which the preload must displace.
serve_and_reload() {
    "${under[@]}" redis-server --port 0 --unixsocket socket --dir . --save '' \
        --enable-debug-command local >log &
    server=$!
    trap 'kill -KILL "$server"; cat log >&2' EXIT
    await "$server" grep -qis 'ready to accept' log

    redis-cli -s socket --eval "$inputs/keys.lua"
    redis-cli -s socket bgsave
    await "$server" redis_has_saved
    redis-cli -s socket <<<$'debug digest\nflushall async\ndbsize'
    grep -o 'Background saving terminated with success' log
    redis-cli -s socket <<<$'debug reload nosave\ndbsize\ndebug digest'

    kill "$server"
    wait "$server"
    trap - EXIT
}

test_redis() {
    check redis-server serve_and_reload
}

run_tests "$@"
