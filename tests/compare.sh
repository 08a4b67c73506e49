# shellcheck shell=bash
# For scripts on harness.sh whose programs must print the same under phalloc as under glibc.
: "${library:?}"

# What starts a program. It ends with env and its arguments, so that settings may follow.
launcher=(env)

# compare PROGRAM WORK...: does the work, in which "${under[@]}" starts the program, under each
# allocator. The statistics must show that phalloc served the program: a bad preload only warns.
compare() {
    under=("${launcher[@]}")
    mkdir plain phalloc reports
    (cd plain && "${@:2}") >expected
    under+=(LD_PRELOAD="$library" PHALLOC_STATS="$PWD/reports/%p.json")
    (cd phalloc && "${@:2}") >actual

    [[ -s expected ]] || fail "$1 printed nothing"
    cmp expected actual
    jq -se --arg program "$1" 'any(.program == $program and .activity.refills > 10)' reports/* \
        >/dev/null || fail "phalloc did not serve $1"
}

once() {
    "${under[@]}" "$@" 2>&1
}

compare_command() {
    compare "${1##*/}" once "$@"
}
