#!/usr/bin/env bash
# The parts of ./dev that neither install nor build.
# shellcheck disable=SC2016 # the dollars in single quotes are Perl's
# shellcheck source=tests/harness.sh
source "$(dirname "$0")/../harness.sh"

tools=$sources/tools
run=("$tools/run.sh" "$library")

test_run_passes_on_input_arguments_and_status() {
    assert_status 3 "${run[@]}" perl -e 'print <STDIN>, "[@ARGV]"; exit 3' 'a  b' '*' \
        <<<input >output 2>summary
    assert_equal "$(<output)" $'input\n[a  b *]'
    assert_matches "$(<summary)" 'phalloc served perl: [1-9]*at exit: *'
}

test_run_passes_on_a_signal_and_waits() {
    "${run[@]}" perl -e '$SIG{TERM} = sub { exit 7 }; mkdir "ready"; sleep 1 for 1 .. 100' 2>summary &
    await $! test -e ready
    kill $!
    assert_status 7 wait $!
    assert_matches "$(<summary)" 'phalloc served perl: *'
}

test_run_says_what_was_not_served() {
    cc -static -x c - -o static <<<'int main(void) { return 0; }'
    assert_matches "$("${run[@]}" ./static 2>&1)" 'phalloc did not serve ./static: *statically*'
    cc -x c - -o idle <<<'int main(void) { return 0; }'
    assert_matches "$("${run[@]}" ./idle 2>&1)" 'phalloc did not serve ./idle: *allocated nothing*'
    assert_matches "$("${run[@]}" perl -MPOSIX -e '_exit 0' 2>&1)" 'phalloc has no summary *_exit*'
    assert_status 127 "${run[@]}" ./missing
}

test_run_respects_the_users_destination() {
    PHALLOC_STATS=report.json "${run[@]}" ls
    assert_equal "$(jq -r .program report.json)" ls
}

# record NAME RESULT LINE...: what `make check` leaves of one test program.
record() {
    echo ":global-test-result: $2" >"$1.trs"
    printf '%s\n' "${@:3}" >"$1.log"
}

test_the_summary_counts_cases_and_crashes() {
    assert_status 1 "$tools/test-summary.sh" .
    record good PASS '[       OK ] a' '[       OK ] b' '[  PASSED  ] 2 test(s).'
    assert_equal "$("$tools/test-summary.sh" .)" '2 passed, 0 failed'

    record bad FAIL '[       OK ] c' 'the reason' '[  FAILED  ] d' '[  SKIPPED ] e' \
        '[  FAILED  ] 1 test(s), listed below:' '[  FAILED  ] d'
    record crash FAIL '[ RUN      ] f' 'Aborted'
    assert_status 1 "$tools/test-summary.sh" . >summary
    assert_matches "$(<summary)" $'*the reason*RUN*f\nAborted\n1 skipped\n3 passed, 2 failed'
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
    assert_status 1 includes lib/gc lib/observe/a.h
    assert_status 1 includes lib/heap ../api/a.h
    assert_status 1 includes lib/new lib/os/a.h
}

run_tests "$@"
