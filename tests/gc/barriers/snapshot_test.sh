#!/usr/bin/env bash
export COLLECTOR_MODE=snapshot
programs='bash sqlite xz z3'
# shellcheck source=tests/gc/barriers/suite.sh
source "$(dirname "$0")/suite.sh"
run_suite "$@"
