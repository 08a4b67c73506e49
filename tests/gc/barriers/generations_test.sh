#!/usr/bin/env bash
export COLLECTOR_MODE=generations
programs='lua python_threads'
# shellcheck source=tests/gc/barriers/suite.sh
source "$(dirname "$0")/suite.sh"
run_suite "$@"
