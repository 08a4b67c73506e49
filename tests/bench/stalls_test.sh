#!/usr/bin/env bash
# How the benchmarks check and judge runs of the stall workloads. Nothing is built or timed.
# shellcheck source=tests/harness.sh
source "$(dirname "$0")/../harness.sh"

/usr/bin/python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' || exit 77

test_verdicts() {
    PYTHONPATH=$sources /usr/bin/python3 -B "$sources/tests/bench/verdicts.py"
}

run_tests "$@"
