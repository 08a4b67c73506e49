#!/usr/bin/env bash
# run.sh SYSTEM LOGS JOBS TEST...
# Runs test programs from the top of a build tree, so many at a time, and leaves what `make check`
# would in the directory LOGS. A test is a path in tests/, and may end in :ARGUMENT.
set -uo pipefail
# shellcheck source=tests/systems/table.sh
source "$(dirname "$0")/table.sh"
load_system "$1"
logs=$2 jobs=$3
# The harnesses skip the cases that match this pattern.
LEFT_OUT=$(left_out)
export LEFT_OUT

run_test() {
    local path=${1%%:*} record=$logs/${1//\//-} command result start=$SECONDS
    command=("tests/$path")
    [[ $path != *.sh ]] || command=("$systems_folder/../$path")
    [[ $1 != *:* ]] || command+=("${1#*:}")
    # It has failed if the system stops before it does.
    echo ':global-test-result: FAIL' >"$record.trs"
    # shellcheck disable=SC2053
    if [[ $path == $LEFT_OUT ]]; then
        echo 'skipped: left out' && (exit 77)
    else
        "${command[@]}" </dev/null
    fi >"$record.log" 2>&1
    case $? in
    0) result=PASS ;;
    77) result=SKIP ;;
    *) result=FAIL ;;
    esac
    echo ":global-test-result: $result" >"$record.trs"
    echo "$result: $1 ($((SECONDS - start)) s)"
}

# A job that bash puts in the background would ignore SIGINT and SIGQUIT, and so would the test.
export -f run_test
export logs systems_folder
# shellcheck disable=SC2016
printf '%s\0' "${@:4}" | xargs -0 -n 1 -P "$jobs" bash -c 'run_test "$1"' -
