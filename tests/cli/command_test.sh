#!/usr/bin/env bash
# What all subcommands share, and `phalloc options`.
# shellcheck source=tests/harness.sh
source "$(dirname "$0")/../harness.sh"
PATH=$build/cli:$PATH

subcommands() {
    "$@" --help | sed -n '/^Commands:/,/^$/s/^  \([a-z-]*\) .*/\1/p'
}

assert_helps() {
    local name
    assert_matches "$("$@" --help)" "Usage: $* *For example:*$*"'*'
    for name in $(subcommands "$@"); do
        assert_helps "$@" "$name"
    done
}

test_every_command_has_help_with_an_example() {
    assert_matches "$(subcommands phalloc)" '*options*'
    assert_helps phalloc
    assert_equal "$(phalloc help options)" "$(phalloc options --help)"
    assert_equal "$(phalloc help heap gc)" "$(phalloc heap gc --help)"
    assert_equal "$(phalloc run -h)" "$(phalloc run --help)"
    assert_equal "$(phalloc help)" "$(phalloc --help)"
}

test_the_version_is_the_librarys() {
    assert_equal "$(phalloc --version)" "phalloc $(pkg-config --modversion "$build/phalloc.pc")"
}

# assert_refused PATTERN ARGUMENT...
assert_refused() {
    assert_status 2 phalloc "${@:2}" >output 2>errors
    assert_matches "$(<output)$(<errors)" "$1--help*"
}

test_a_mistake_is_named_and_gives_status_2() {
    assert_refused 'phalloc: expected a command: *options*'
    assert_refused "phalloc: unknown command 'option': expected *options*" option
    assert_refused "phalloc options: unrecognized option '--yaml'*" options --yaml
    assert_refused "phalloc options: unexpected argument 'b'*" options a b
}

test_lost_output_is_a_failure() {
    assert_status 1 phalloc options >/dev/full
    assert_status 1 phalloc --help >/dev/full
}

test_the_command_itself_ignores_the_variables() {
    assert_equal "$(PHALLOC_STATS=stderr PHALLOC_GC=leaks phalloc --version 2>&1)" "$(phalloc --version)"
}

test_options_are_those_of_the_manual() {
    phalloc options --json | jq -r '.[] | .change = if .live then "live" else "fixed" end |
        "| `\(.name)` | \(.values) | \(.default) | \(.change) | \(.meaning) |"' >rows
    assert_matches "$(phalloc options retain)" '*A running program can change it.*'
    assert_equal "$(<rows)" "$(grep '^| .PHALLOC_' "$sources/docs/options.md")"
}

test_options_show_the_environment_and_what_is_wrong_with_it() {
    assert_matches "$(PHALLOC_LIMIT=1G phalloc options limit)" 'PHALLOC_LIMIT*Set here to 1G*'
    assert_equal "$(PHALLOC_STATS=$'a\xff' phalloc options --json | jq -r '.[0].value')" 'a?'
    assert_matches "$(PHALLOC_GC=maybe phalloc options 2>&1 >/dev/null)" '*ignoring PHALLOC_GC=maybe*'
    assert_matches "$(phalloc options gc-min)" 'PHALLOC_GC_MIN*'
    assert_status 1 phalloc options nonsense
}

run_tests "$@"
