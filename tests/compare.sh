# shellcheck shell=bash
# For scripts on harness.sh whose programs must print the same under phalloc as under glibc.
: "${library:?}"

# What starts a program. It ends with env and its arguments, so that settings may follow.
launcher=(env)

# compare_output WORK...: does the work under each allocator. "${under[@]}" starts its programs.
compare_output() {
    under=("${launcher[@]}")
    mkdir plain phalloc reports
    (cd plain && "$@") >expected
    under+=(LD_PRELOAD="$library" PHALLOC_STATS="$PWD/reports/%p.json")
    (cd phalloc && "$@") >actual

    [[ -s expected ]] || fail "$* printed nothing"
    cmp expected actual
}

# compare PROGRAM WORK...: the statistics must also show that phalloc served the program, since a
# bad preload only warns.
compare() {
    compare_output "${@:2}"
    jq -se --arg program "$1" 'any(.program == $program and .activity.refills > 10)' reports/* \
        >/dev/null || fail "phalloc did not serve $1"
}

once() {
    "${under[@]}" "$@" 2>&1
}

compare_command() {
    compare "${1##*/}" once "$@"
}
