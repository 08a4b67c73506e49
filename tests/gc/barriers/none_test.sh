#!/usr/bin/env bash
export COLLECTOR_MODE=none
programs='xmllint xz'
# shellcheck source=tests/gc/barriers/suite.sh
source "$(dirname "$0")/suite.sh"
run_suite "$@"
