#!/usr/bin/env bash
# The tests that systems.txt calls quick, on each system that has some. An argument selects one.
# shellcheck source=tests/harness.sh
source "$(dirname "$0")/../harness.sh"
# shellcheck source=tests/systems/table.sh
source "$sources/tests/systems/table.sh"

run_quick_tests() {
    local output status=0
    load_system "$1"
    cd "$build"
    output=$("$systems_folder/test.sh" "$1" "$build/systems/$1/quick" "${system[quick]}" 2>&1) ||
        status=$?
    ((status != 77)) || skip "$(sed -n 's/^skipped: //p' <<<"$output")"
    echo "$output"
    return "$status"
}

for name in $(system_names); do
    load_system "$name"
    [[ -z ${system[quick]-} ]] || eval "test_$name() { run_quick_tests $name; }"
done

test_a_setting_that_is_not_in_force_fails_the_run() {
    TMPDIR=/proc assert_status 1 "$systems_folder/inside.sh" tmpfs touch ran 2>errors
    assert_equal "$(<errors)" "not in force: file system is 'proc', and should be 'tmpfs*'"
    [[ ! -e ran ]]
}

run_tests "$@"
