# shellcheck shell=bash
# For the scripts that run subject.c.
# shellcheck source=tests/harness.sh
source "$(dirname "${BASH_SOURCE[0]}")/../harness.sh"

subject=$build/tests/observe/subject

# start_sleeper SCENARIO [VARIABLE=VALUE...]: returns once it is asleep, with its id in $sleeper.
start_sleeper() {
    mkfifo input
    env "${@:2}" "$subject" "$1" <input >output 2>errors &
    sleeper=$!
    exec {input}>input
    await "$sleeper" grep -qs waiting output
}

wake_sleeper() {
    exec {input}>&-
    wait "$sleeper"
}
