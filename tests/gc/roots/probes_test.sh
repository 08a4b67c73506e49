#!/usr/bin/env bash
# Runs each probe (tests/gc/probe.h) in a process of its own. An argument selects by prefix.
# shellcheck source=tests/harness.sh
source "$(dirname "$0")/../../harness.sh"

program=$build/tests/gc/roots/probes
ulimit -c 0

run_probe() {
    local status=0
    PHALLOC_GC=collect PHALLOC_GC_TEST=poison timeout 120 "$program" phalloc "$1" || status=$?
    ((status != 77)) || echo "[  SKIPPED ] $1"
    ((status == 0 || status == 77))
}

list=$("$program") && [[ $list ]] || exit
while read -r _ name _; do
    eval "test_$name() { run_probe $name; }"
done <<<"$list"

run_tests "$@"
