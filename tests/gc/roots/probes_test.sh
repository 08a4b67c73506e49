#!/usr/bin/env bash
# Runs each probe (tests/gc/probe.h) in a process of its own. An argument selects by prefix.
# shellcheck source=tests/harness.sh
source "$(dirname "$0")/../../harness.sh"

ulimit -c 0

# run_probe PROGRAM NAME
run_probe() {
    local status=0
    PHALLOC_GC=collect PHALLOC_GC_TEST=poison timeout 120 "$1" phalloc "$2" || status=$?
    ((status != 77)) || echo "[  SKIPPED ] $2"
    ((status == 0 || status == 77))
}

for program in "$build"/tests/gc/{,roots/}probes; do
    list=$("$program") && [[ $list ]] || exit
    while read -r _ name _; do
        eval "test_$name() { run_probe ${program@Q} $name; }"
    done <<<"$list"
done

run_tests "$@"
