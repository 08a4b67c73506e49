# shellcheck shell=bash
# For scripts on harness.sh whose programs must print the same under phalloc as under glibc.
: "${library:?}"

# What starts a program. It ends with env and its arguments, so that settings may follow.
launcher=(env)

# match_expected WORK...: does the work under phalloc, which must print what ./expected holds.
match_expected() {
    mkdir phalloc reports
    under=("${launcher[@]}" LD_PRELOAD="$library" PHALLOC_STATS="$PWD/reports/%p.json")
    (cd phalloc && "$@") >actual || fail "status $?, after: $(head -c 4000 actual)"
    cmp expected actual || fail "$(diff expected actual | head -n 10)"
}

# record_expected WORK...: does the work under glibc. "${under[@]}" starts its programs.
record_expected() {
    under=("${launcher[@]}")
    mkdir plain
    (cd plain && "$@") >expected
    [[ -s expected ]] || fail "$* printed nothing"
}

# compare_output WORK...: does the work under each allocator.
compare_output() {
    record_expected "$@"
    match_expected "$@"
}

# was_reported PROGRAM CONDITION: whether the statistics of some run of it meet jq's condition.
was_reported() {
    jq -se --arg program "$1" "any(.program == \$program and $2)" reports/* >/dev/null
}

# compare PROGRAM WORK...: the statistics must also show that phalloc served the program, since a
# bad preload only warns.
compare() {
    compare_output "${@:2}"
    was_reported "$1" '.activity.refills > 10' || fail "phalloc did not serve $1"
}

once() {
    "${under[@]}" "$@" 2>&1
}

compare_command() {
    compare "${1##*/}" once "$@"
}
