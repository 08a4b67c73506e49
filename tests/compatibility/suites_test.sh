#!/usr/bin/env bash
# CPython's and GLib's own tests, as Debian installs them. Some fail under any allocator, so one
# that fails under phalloc runs again under glibc, where exactly the same cases must fail.
# shellcheck disable=SC2034 # the patterns are read by name
# shellcheck source=tests/compatibility/confined.sh
source "$(dirname "$0")/confined.sh"

# Only a hang takes this long.
launcher=(timeout --kill-after=10 900 "${launcher[@]}")

# A suite has a function to list its tests, one to run a test, and one to prove who served it. Its
# patterns select the quick tests, those that are left out, and a log's failed and run cases.

cpython_quick='array|bigaddrspace|bytes|ctypes|deque|dict|fork1|gc|json|list|mmap|re|thread'
cpython_quick+='|threading_local'
# These use the network.
cpython_left_out='asyn(chat|cio.*|core)|(doc)?xmlrpc.*|(ftp|http|imap|nntp|pop|smtp|telnet)lib'
cpython_left_out+='|httpservers|logging|robotparser|smtp(d|net)|socket.*|ssl|timeout|urllib.*'
cpython_left_out+='|wsgiref|codecmaps_.*|cppext|nis|pydoc|syslog'
cpython_failed='^(FAIL|ERROR): '
cpython_ran=' \.\.\. '

cpython_list() {
    python3 -m test --list-tests | sed -n 's/^test_//p'
}

cpython_run() {
    "${@:2}" PYTHONMALLOC=malloc python3 "$inputs/regrtest.py" -v "test_$1"
}

cpython_was_served() {
    grep -qx 'served by phalloc' phalloc.log
}

glib_tests=/usr/share/installed-tests/glib
glib_quick='array-test|bytes|hash|keyfile|mem-overflow|module-test-plugin|private|rcbox|regex'
glib_quick+='|slice-malloc|string|thread|tree|utils'
# These use the network.
glib_left_out='gdbus-(addresses|auth|peer|server-auth)|gsocketclient-slow|network-.*|proxy-test'
glib_left_out+='|socket.*'
# This races with its own timers, and on a busy machine often crashes under glibc too.
glib_left_out+='|gapplication'
glib_failed='^(not ok|Bail out!|(FAIL|ERROR):) '
glib_ran='^(not )?ok '

glib_list() {
    basename -s .test "$glib_tests"/*.test
}

glib_run() {
    local command
    read -ra command < <(sed -n 's/^Exec=//p' "$glib_tests/$1.test")
    mkdir reports
    "${@:2}" G_SLICE=always-malloc PHALLOC_STATS="$PWD/reports/%p.json" "${command[@]}"
}

glib_was_served() {
    jq -se 'any(.activity.refills > 0)' phalloc/reports/* >/dev/null
}

# outcome SUITE TEST ALLOCATOR [SETTING]: runs a test; prints its exit status and failed cases.
outcome() {
    local status=0 failed=$1_failed
    mkdir "$3"
    (cd "$3" && "$1_run" "$2" "${launcher[@]}" HOME="$PWD" TMPDIR="$PWD" "${@:4}") >"$3.log" 2>&1 ||
        status=$?
    echo "exit status $status"
    sed -En "/${!failed}/p" "$3.log" | sort
}

# check SUITE TEST
check() {
    local ran=$1_ran
    outcome "$1" "$2" phalloc LD_PRELOAD="$library" >actual
    echo "$(grep -acE "${!ran}" phalloc.log) cases"
    if [[ $(<actual) != 'exit status 0' ]]; then
        outcome "$1" "$2" glibc >expected
        diff expected actual || fail "$(tail -n 60 phalloc.log)"
        sed 's/^/as under glibc: /' actual
    fi
    "$1_was_served" || fail "phalloc did not serve $2"
}

# add_suite SUITE: defines a test_ function for each of its tests.
add_suite() {
    local quick=$1_quick left_out=$1_left_out names name
    names=$("$1_list" | grep -vxE "${!left_out}")
    is_full || names=$(grep -xE "${!quick}" <<<"$names")
    [[ -n $names ]] || fail "the tests of $1 are not installed" || exit
    for name in $names; do
        eval "test_$1_$name() { check $1 $name; }"
    done
}

add_suite cpython
add_suite glib
run_tests "$@"
