#!/usr/bin/env bash
# Runs each probe (tests/gc/probe.h) in a process of its own. An argument selects by prefix.
# shellcheck source=tests/harness.sh
source "$(dirname "$0")/../../harness.sh"
# shellcheck source=tests/gc/modes.sh
source "$sources/tests/gc/modes.sh"

add_probes "$build/tests/gc/probes"
add_probes "$build/tests/gc/roots/probes"
add_probes "$build/tests/gc/roots/ring_server" "" "" PHALLOC_GC_MIN=1M

test_io_uring_with_the_api_alone() {
    run_probe "$build/tests/gc/roots/probes" io_uring_opened_after_the_first_cycle PHALLOC_GC=off
}

run_tests "$@"
