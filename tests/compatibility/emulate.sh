#!/usr/bin/env bash
# emulate.sh [NAME=VALUE...] PROGRAM [ARGUMENT...]
# Runs an aarch64 program with only these settings, $LEFT_OUT, and cmocka from $CMOCKA_LIBRARIES.
set -uo pipefail

options=(-L /usr/aarch64-linux-gnu -E "LD_LIBRARY_PATH=$CMOCKA_LIBRARIES" -E "LEFT_OUT=$LEFT_OUT")
while [[ $1 == *=* ]]; do
    options+=(-E "$1")
    shift
done

# An abort must print one line, so take out the emulator's and the shell's own.
exec 2>/dev/null
env -i "$(type -P qemu-aarch64)" "${options[@]}" "$@" 2>&1 |
    grep -vF 'qemu: uncaught target signal'
status=${PIPESTATUS[0]}
((status <= 128)) || kill -n $((status - 128)) $$
exit "$status"
