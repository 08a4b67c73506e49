#!/usr/bin/env bash
# Debian's clients of bdwgc must print the same under the replacement. They are large, so only
# `./dev soak` installs and runs them.
# shellcheck source=tests/harness.sh
source "$(dirname "$0")/../harness.sh"
# shellcheck source=tests/gc/modes.sh
source "$sources/tests/gc/modes.sh"

[[ ${FULL-} ]] || skip 'only ./dev soak runs these'
unset LD_LIBRARY_PATH "${!GC_@}"
inputs=$sources/tests/libgc/inputs
workloads=$sources/bench/clients

# same_output COMMAND...: with small heaps, and with what is reclaimed overwritten.
same_output() {
    need_ptrace
    command -v "$1" >/dev/null || skip "$1 is not installed"
    export HOME=$PWD XDG_CACHE_HOME=$PWD CRYSTAL_CACHE_DIR=$PWD
    timeout "$deadline" "$@" >expected
    [[ -s expected ]]
    mkdir -p reports
    LD_LIBRARY_PATH=$build/shim/libgc/.libs PHALLOC_STATS=$PWD/reports/%p.json \
        PHALLOC_GC_TEST=poison PHALLOC_GC_MIN=1M GC_INITIAL_HEAP_SIZE=1M \
        timeout "$deadline" "$@" >actual
    cmp expected actual
    jq -se 'any(.gc.cycles > 0 and .gc.reclaimed_bytes > 0)' reports/* >/dev/null
    rm -r reports
}

# same_file FILE PROGRAM ARGUMENT...
same_file() {
    command -v "$2" >/dev/null || skip "$2 is not installed"
    # shellcheck disable=SC2016 # for the inner shell
    same_output sh -c '"$@" && cat "$0" && rm "$0"' "$@"
}

test_guile() {
    same_output guile --no-auto-compile "$inputs/weak.scm"
    same_output guile -c "(use-modules (system base compile))
        (compile-and-load \"$workloads/polynomials.scm\")"
}

test_lilypond() {
    same_file score.svg lilypond --silent --svg -dno-point-and-click "$inputs/score.ly"
}

test_ecl() {
    same_output ecl --norc --shell "$inputs/weak.lisp"
    same_output ecl --norc --shell "$workloads/derivatives.lisp"
}

test_crystal_and_its_compiler() {
    same_output crystal tool hierarchy --no-color -e JSON "$workloads/documents.cr"
    crystal build "$workloads/documents.cr"
    same_output ./documents
}

test_nix() {
    same_output nix-instantiate --store dummy:// --readonly-mode --eval --strict \
        "$workloads/packages.nix"
}

test_asymptote() {
    same_output asy -noV "$workloads/curves.asy"
}

test_neko() {
    command -v nekoc >/dev/null || skip 'nekoc is not installed'
    cp "$inputs/trees.neko" .
    nekoc trees.neko
    same_output neko trees.n
}

test_inkscape() {
    awk 'BEGIN {
        print "<svg xmlns=\"http://www.w3.org/2000/svg\">"
        for (n = 0; n < 3000; n++)
            printf "<g><circle cx=\"%d\" cy=\"%d\" r=\"9\" style=\"fill:#%06x\"/></g>\n", n % 97, n % 89, n
        print "</svg>"
    }' >circles.svg
    same_file paths.svg inkscape --actions 'select-all:all;object-to-path' -o paths.svg circles.svg
}

test_macaulay2() {
    same_output M2 --script "$inputs/ideals.m2"
}

run_tests "$@"
