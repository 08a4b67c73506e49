#!/usr/bin/env bash
# Runs each probe (tests/gc/probe.h) in a process of its own. An argument selects by prefix.
# shellcheck source=tests/harness.sh
source "$(dirname "$0")/../../harness.sh"
# shellcheck source=tests/gc/modes.sh
source "$sources/tests/gc/modes.sh"

add_probes "$build/tests/gc/probes"
add_probes "$build/tests/gc/roots/probes"
add_probes "$build/tests/gc/roots/ring_server" "" "" PHALLOC_GC_MIN=1M
run_tests "$@"
