#!/usr/bin/env bash
# The parts of ./dev that neither install nor build.
# shellcheck source=tests/harness.sh
source "$(dirname "$0")/../harness.sh"

tools=$sources/tools

# record NAME RESULT LINE...: what `make check` leaves of one test program.
record() {
    echo ":global-test-result: $2" >"$1.trs"
    printf '%s\n' "${@:3}" >"$1.log"
}

test_the_summary_counts_cases_and_crashes() {
    assert_status 1 "$tools/test-summary.sh" .
    record good PASS '[       OK ] a' '[       OK ] b' '[  PASSED  ] 2 test(s).'
    assert_equal "$("$tools/test-summary.sh" .)" '2 passed, 0 failed, 0 skipped'

    record bad FAIL '[       OK ] c' 'the reason' '[  FAILED  ] d' '[  SKIPPED ] e' \
        '[  FAILED  ] 1 test(s), listed below:' '[  FAILED  ] d'
    record crash FAIL '[ RUN      ] f' 'Aborted'
    assert_status 1 "$tools/test-summary.sh" . >summary
    assert_matches "$(<summary)" $'*the reason*RUN*f\nAborted\nskipped bad: e\n3 passed, 2 failed, 1 skipped'
}

# script NAME LINE...: runs the lines on the harness, and records that as `make check` does.
script() {
    local results=([0]=PASS [1]=FAIL [77]=SKIP) output status=0
    output=$(bash -c "source \"\$0\"; $(printf '%s\n' "${@:2}")" "$sources/tests/harness.sh") ||
        status=$?
    record "$1" "${results[status]}" "$output"
}

test_a_skip_is_listed_and_is_not_counted_as_a_pass() {
    script some 'test_a() { skip no disk; false; }' 'test_b() { true; }' run_tests
    script whole 'skip no kernel' 'test_c() { true; }' run_tests
    assert_equal "$("$tools/test-summary.sh" .)" 'skipped some: a (no disk)
skipped whole: every case (no kernel)
1 passed, 0 failed, 2 skipped'
}

test_selecting_no_test_is_a_failure() {
    script none 'test_a() { true; }' 'run_tests b'
    assert_status 1 "$tools/test-summary.sh" . >summary
    assert_matches "$(<summary)" '*0 passed, 1 failed, 0 skipped'
}

# includes FOLDER HEADER
includes() {
    mkdir -p "$1"
    echo "#include \"$2\"" >"$1/file.c"
    "$tools/check-includes.sh" "$1/file.c"
}

test_includes_may_only_go_down() {
    includes lib/heap lib/heap/a.h
    includes lib/heap policies/a.h
    assert_status 1 includes lib/heap lib/api/a.h
    assert_status 1 includes lib/heap/space lib/heap/span/a.h
    assert_status 1 includes lib/mark lib/observe/a.h
    assert_status 1 includes lib/heap ../api/a.h
    assert_status 1 includes lib/new lib/os/core/a.h
}

test_the_pager_and_the_command_have_narrower_views() {
    includes lib/persist/pager lib/base/a.h
    assert_status 1 includes lib/persist/pager lib/heap/space/a.h
    includes cli/heap lib/persist/tool.h
    assert_status 1 includes cli/heap lib/persist/open.h
    assert_status 1 includes cli/heap lib/persist/pager/a.h
}

run_tests "$@"
