#!/usr/bin/env bash
# Builds for aarch64, with warnings as errors, and runs the unit and contract tests under qemu-user.
# `./dev test` provides the tools, and unpacks cmocka for aarch64 in the build tree.
# shellcheck source=tests/harness.sh
source "$(dirname "$0")/../harness.sh"

cmocka=$build/aarch64/cmocka/usr
export CMOCKA_LIBRARIES=$cmocka/lib/aarch64-linux-gnu
export EMULATOR=$sources/tests/compatibility/emulate.sh
LEFT_OUT="@($(grep '^\w' "$sources/tests/compatibility/left_out.txt" | paste -sd '|'))"
export LEFT_OUT
units=(tests/{api/api,base/options,heap/units,observe/report,policies/policies}_test
    tests/gc/leaks/stacks_test tests/os/{kernel_calls,output}_test tests/persist/placement_test)

if [[ ! -d $cmocka ]]; then
    echo "skipped: there is no $cmocka"
    exit 77
fi
unset MAKEFLAGS MFLAGS CC CXX CFLAGS CXXFLAGS
ulimit -c 0
cd "$build/aarch64" || exit

cross_build() {
    [[ -e Makefile ]] || "$sources/configure" --quiet --host=aarch64-linux-gnu --enable-werror \
        CFLAGS=-O2 CXXFLAGS=-O2 CPPFLAGS="-I$cmocka/include" LDFLAGS="-L$CMOCKA_LIBRARIES" || return
    # shellcheck disable=SC2016 # the dollars are make's
    local subjects='$(filter tests/shim/%,$(check_PROGRAMS:tests/shim/run=) $(check_LTLIBRARIES))'
    make -s -j"$(nproc)" -f Makefile -f - all subjects "${units[@]}" <<<"subjects: $subjects"
}

cross_build >"$scratch/log" 2>&1 || fail "$(<"$scratch/log")" || exit
status=0
"$sources/tests/compatibility/symbols_test.sh" || status=1
for unit in "${units[@]}"; do
    "$EMULATOR" "$unit" || status=1
done
# The runner is this machine's. It looks for subjects in the directory that it is called by.
ln -sf "$build/tests/shim/run" tests/shim/run
tests/shim/run || status=1
exit "$status"
