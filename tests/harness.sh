# shellcheck shell=bash
# For tests that run whole programs. A script sources this, defines functions named test_* and
# calls run_tests. Each runs in an empty directory, stops at its first failing command, and is
# reported as cmocka would. Scripts start at the top of the build tree; an argument selects tests.
set -uo pipefail

# shellcheck disable=SC2034 # for the scripts
{
    sources=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")
    build=$PWD
    library=$build/.libs/libphalloc.so
    # Only a hang takes this many seconds. A cycle taken in steps is 20 times slower on busy cores.
    deadline=600
}
scratch=$(realpath "$(mktemp -d)")
trap 'rm -rf "$scratch"' EXIT
unset LD_PRELOAD "${!PHALLOC_@}"
export LC_ALL=C

fail() {
    echo "$*" >&2
    return 1
}

# skip REASON: ends a test that cannot run here, or outside a test the whole script.
skip() {
    echo "skipped: $*"
    [[ " ${FUNCNAME[*]} " == *' run_tests '* ]] || exit 77
    touch "$scratch/skipped"
    exit 0
}

# The collector stops threads with ptrace, which a container may forbid.
need_ptrace() {
    strace -o /dev/null true 2>/dev/null || skip 'ptrace is not allowed'
}

assert_equal() {
    [[ $1 == "$2" ]] || fail "got '$1', expected '$2'"
}

# assert_matches TEXT PATTERN: the pattern is the shell's, for the whole text.
assert_matches() {
    # shellcheck disable=SC2053
    [[ $1 == $2 ]] || fail "got '$1', expected the likes of '$2'"
}

# assert_status STATUS COMMAND...
assert_status() {
    local status=0
    "${@:2}" || status=$?
    assert_equal "exit status $status" "exit status $1"
}

# await PID COMMAND...: repeats the command until it succeeds, for as long as the process lives.
await() {
    until "${@:2}"; do
        kill -0 "$1"
        sleep 0.02
    done
}

run_tests() {
    local name names status=0
    names=$(compgen -A function "test_${1-}") || fail "no test starts with '${1-}'" || return
    for name in $names; do
        echo "[ RUN      ] ${name#test_}"
        mkdir "$scratch/$name"
        # Not as a condition, where bash would ignore every failure but the last.
        (
            set -eE
            shopt -s inherit_errexit
            trap 'echo "${BASH_SOURCE[0]##*/}:$LINENO: failed: $BASH_COMMAND" >&2' ERR
            cd "$scratch/$name"
            # shellcheck disable=SC2053 # a pattern, from tests/systems/left_out.txt
            [[ ${name#test_} != ${LEFT_OUT-} ]] || skip 'left out'
            "$name"
        ) </dev/null
        # shellcheck disable=SC2181
        if (($? != 0)); then
            echo "[  FAILED  ] ${name#test_}" && status=1
        elif [[ -e $scratch/skipped ]]; then
            echo "[  SKIPPED ] ${name#test_}"
        else
            echo "[       OK ] ${name#test_}"
        fi
        rm -f "$scratch/skipped"
    done
    return "$status"
}
