#!/usr/bin/env bash
export COLLECTOR_MODE=dirty-pages
programs='gawk node xz'
# shellcheck source=tests/gc/barriers/suite.sh
source "$(dirname "$0")/suite.sh"
run_suite "$@"
