#!/usr/bin/env bash
# emulate.sh [NAME=VALUE...] PROGRAM [ARGUMENT...]
# Runs an aarch64 program with only these settings, and cmocka from $CMOCKA_LIBRARIES. Lines of
# output that name something in left_out.txt are dropped, so a subject of tests/shim does not list
# such a scenario, and a unit test does not report such a case.
set -uo pipefail

options=(-L /usr/aarch64-linux-gnu -E "LD_LIBRARY_PATH=$CMOCKA_LIBRARIES")
while [[ $1 == *=* ]]; do
    options+=(-E "$1")
    shift
done

# An abort must print one line, so take out the emulator's and the shell's own.
exec 2>/dev/null
env -i "$(type -P qemu-aarch64)" "${options[@]}" "$@" 2>&1 |
    grep -vwF -e 'qemu: uncaught target signal' -f <(grep '^\w' "${0%/*}/left_out.txt")
status=${PIPESTATUS[0]}
((status <= 128)) || kill -n $((status - 128)) $$
exit "$status"
