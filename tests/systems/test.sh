#!/usr/bin/env bash
# test.sh SYSTEM LOGS PREFIX,...
# From the top of a build tree, runs on the system the tests whose paths in tests/ start with one of
# the prefixes. PREFIX:WORD passes an argument. The directory LOGS gets a log for each test, the
# system's own `output`, and a `summary`. The status is 77 if the system cannot be had here.
set -euo pipefail
folder=$(dirname "$(realpath "$0")")
logs=$2 tests=() status=0

all=$(MAKEFLAGS='' make -s -o Makefile list-tests)
for choice in ${3//,/ }; do
    prefix=${choice%%:*} count=${#tests[@]}
    for test in $all; do
        [[ $test == "$prefix"* ]] || continue
        # A test that has been chosen with an argument is not chosen again without one.
        [[ $choice != *:* && " ${tests[*]}" == *" $test:"* ]] || tests+=("$test${choice#"$prefix"}")
    done
    ((${#tests[@]} > count)) || { echo "no test starts with '$prefix'" >&2 && exit 2; }
done

rm -rf "$logs"
mkdir -p "$logs"
"$folder/enter.sh" "$1" "$folder/run.sh" "$1" "$logs" "$(nproc)" "${tests[@]}" 2>&1 |
    tee "$logs/output" || status=$?
"$folder/../../tools/test-summary.sh" "$logs" >"$logs/summary" || ((status != 0)) || status=1
grep -v '^skipped ' "$logs/summary"
exit "$status"
