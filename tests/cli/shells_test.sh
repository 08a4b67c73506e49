#!/usr/bin/env bash
# The manual pages, and completion in each shell.
# shellcheck disable=SC2016 # the dollars in single quotes are another shell's
# shellcheck source=tests/harness.sh
source "$(dirname "$0")/../harness.sh"
PATH=$build/cli:$PATH
export HOME=$scratch TERM=dumb COMPLETION=$sources/cli/completion
unset "${!XDG_@}"

test_the_pages_are_sound_and_have_every_flag() {
    local page words flag
    for page in "$build"/cli/man/*.1; do
        assert_equal "$(mandoc -T lint -W warning "$page" | grep -v 'missing date' || true)" ''
        read -ra words < <(basename "$page" .1 | tr - ' ')
        mandoc -T ascii "$page" | sed 's/.\x08//g' >text
        for flag in $("${words[@]}" --help | grep -oP '^ +(-., )?\K--(?!usage)[a-z-]+'); do
            grep -qe "$flag" text
        done
    done
    assert_equal "$(grep -o '^[.]B PHALLOC_.*' "$build/cli/man/phalloc.1" | cut -c4-)" \
        "$(phalloc options --json | jq -r '.[].name')"
}

# assert_completes SHELL...: types lines and tabs at a terminal. The commands only record themselves.
assert_completes() {
    touch only-file
    mkdir bin
    install /dev/null bin/only-program
    install /dev/stdin bin/phalloc <<END
#!/bin/sh
[ "\$1" != complete ] || exec "$build/cli/phalloc" "\$@"
echo "\$*" >>typed
END
    printf 'phalloc %b\n' 'doc\t--j\t' 'run --stats-file only-\t' 'run --stats-file=only-\t' \
        'compare -r 3 --only=glibc only-pro\t' 'run --gc -- cat only-f\t' |
        PATH=$PWD/bin:$PATH /usr/bin/python3 "$sources/tests/cli/type.py" "$@"
    assert_equal "$(<typed)" 'doctor --json
run --stats-file only-file
run --stats-file=only-file
compare -r 3 --only=glibc only-program
run --gc -- cat only-file'
}

test_bash_completes() {
    echo 'PS1="ready> "; . /usr/share/bash-completion/bash_completion; . "$COMPLETION/phalloc"' >setup
    assert_completes bash --rcfile setup
}

test_zsh_completes() {
    echo 'PS1="ready> "; fpath+=("$COMPLETION"); autoload compinit; compinit -u -D' >.zshrc
    ZDOTDIR=$PWD assert_completes zsh --no-global-rcs
}

test_fish_completes() {
    assert_completes fish --no-config --init-command \
        'function fish_prompt; echo "ready> "; end; source $COMPLETION/phalloc.fish'
}

run_tests "$@"
