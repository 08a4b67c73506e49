# shellcheck shell=bash
# What the tests of budgets.txt share. They count and never time, so a busy machine is no matter.
# shellcheck source=tests/harness.sh
source "$(dirname "${BASH_SOURCE[0]}")/../harness.sh"

# shellcheck disable=SC2034 # for the scripts
subjects=$build/tests/budgets

# value_of NAME [FILE]: the second word of the line that starts with the name. Fails without one.
value_of() {
    awk -v name="$1" '$1 == name { print $2; found = 1 } END { exit !found }' "${@:2}"
}

budget_of() {
    value_of "$1" "$sources/tests/budgets/budgets.txt"
}

# assert_within_budget NAME COUNT [LEEWAY]
assert_within_budget() {
    local budget
    budget=$(budget_of "$1") || fail "$1 is $2, and has no budget" || return
    echo "$1: $2 of $budget"
    [[ $2 =~ ^[0-9]+$ ]] || fail "$1 was not counted" || return
    (($2 <= budget + ${3:-0})) || fail "$1 has grown to $2, past its budget of $budget"
}

# assert_over_budget NAME COUNT [LEEWAY]: for a control, which shows that a test can fail.
assert_over_budget() {
    assert_matches "$(assert_within_budget "$@" 2>&1)" '*has grown*'
}
