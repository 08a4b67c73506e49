#!/usr/bin/env bash
# The replacement for libgc.so.1, beside the system's bdwgc as the control.
# shellcheck source=tests/harness.sh
source "$(dirname "$0")/../harness.sh"
# shellcheck source=tests/gc/modes.sh
source "$sources/tests/gc/modes.sh"

replacement=$build/shim/libgc/.libs
contract=$build/tests/libgc/contract
unset LD_LIBRARY_PATH "${!GC_@}"
ulimit -c 0

# under bdwgc|phalloc [SETTING...] COMMAND...
under() {
    local settings=()
    [[ $1 == bdwgc ]] || settings=(LD_LIBRARY_PATH="$replacement" PHALLOC_GC_TEST=poison
        PHALLOC_STATS=report.json)
    timeout "$deadline" env "${settings[@]}" "${@:2}"
}

# keeps_contract bdwgc|phalloc [SETTING...]
keeps_contract() {
    [[ $1 == bdwgc ]] || need_ptrace
    under "$@" "$contract" "$1" >log 2>&1 || fail "$(<log)"
    [[ $1 == bdwgc ]] || holds "$marked_as_asked" report.json
}

# probe NAME bdwgc|phalloc [SETTING...]
probe() {
    under "${@:2}" "$contract" "$2" "$1"
}

exported() {
    nm --dynamic --defined-only --just-symbols "$1" | sort
}

test_bdwgc_keeps_the_contract() {
    keeps_contract bdwgc
}

test_the_contract_is_kept_beside_glibcs_malloc() {
    keeps_contract phalloc
}

test_the_contract_is_kept_when_phalloc_serves_malloc() {
    keeps_contract phalloc LD_PRELOAD="$library"
}

test_the_contract_is_kept_when_mallocs_blocks_are_collected() {
    keeps_contract phalloc LD_PRELOAD="$library" PHALLOC_GC=collect
}

test_the_contract_is_kept_when_all_memory_is_searched() {
    keeps_contract phalloc PHALLOC_GC_ROOTS=all
}

test_the_environment_and_the_program_set_the_pace() {
    local collector usual
    for collector in bdwgc phalloc; do
        # With a barrier, cycles may start early and so be many more.
        usual=$(probe cycles "$collector" PHALLOC_GC_BARRIER=none)
        ((usual > 0))
        (($(probe cycles "$collector" GC_FREE_SPACE_DIVISOR=30) > usual))
        (($(probe assigned-divisor "$collector") > usual))
        (($(probe cycles "$collector" GC_INITIAL_HEAP_SIZE=400M) == 0))
        (($(probe expanded "$collector") == 0))
        (($(probe cycles "$collector" GC_DONT_GC=1) == 0))
    done
}

test_the_environment_limits_the_heap() {
    local collector granted
    for collector in bdwgc phalloc; do
        granted=$(probe granted "$collector" GC_MAXIMUM_HEAP_SIZE=64m 2>log)
        ((granted > 48 && granted <= 64))
        grep -q 'GC Warning: Out of Memory' log
    done
}

test_what_is_not_honoured_draws_a_warning() {
    assert_equal "$(probe cycles phalloc GC_FIND_LEAK=1 2>log)" 0
    assert_matches "$(<log)" 'GC Warning: *PHALLOC_GC=leaks'
    probe cycles phalloc GC_PRINT_STATS=1 GC_INITIAL_HEAP_SIZE=much 2>log
    assert_matches "$(<log)" 'GC Warning: *GC_INITIAL_HEAP_SIZE*GC Warning: *GC_PRINT_STATS*'
}

test_without_interior_pointers_no_byte_is_added() {
    assert_equal "$(probe pair bdwgc) $(probe pair phalloc)" '16 16'
}

# collects_in PROBE
collects_in() {
    local collector cycles
    for collector in bdwgc phalloc; do
        cycles=$(probe "$1" "$collector" PHALLOC_STATS=off) || (($? != 77)) || skip "no $1 here"
        ((cycles > 0))
    done
}

test_it_collects_beside_a_busy_io_uring() {
    collects_in ring
}

test_it_collects_after_setuid() {
    collects_in setuid
}

test_a_running_program_can_load_it() {
    under phalloc /usr/bin/python3 -c '
import ctypes
gc = ctypes.CDLL("libgc.so.1")
gc.GC_strdup.restype = ctypes.c_void_p
kept = ctypes.c_char_p(gc.GC_strdup(b"kept"))
gc.GC_add_roots(ctypes.byref(kept), ctypes.byref(kept, ctypes.sizeof(kept)))
for _ in range(1000):
    gc.GC_malloc(100000)
print(kept.value.decode(), gc.GC_get_gc_no() > 0)' >output
    assert_equal "$(<output)" 'kept True'
    jq -e '.gc.cycles > 0' report.json
}

test_a_stray_pointer_aborts() {
    assert_status 134 probe stray-pointer bdwgc 2>log
    assert_status 134 probe stray-pointer phalloc 2>log
}

test_w3m_lays_out_a_large_page_as_with_bdwgc() {
    awk -v parts=400 -f "$sources/bench/clients/tables.awk" >page.html
    local w3m=(HOME="$PWD" w3m -dump -cols 100 page.html)
    under bdwgc "${w3m[@]}" >expected
    under phalloc PHALLOC_GC_MIN=1M "${w3m[@]}" >actual
    grep -q 'Part 399' expected
    cmp expected actual
    holds ".gc.cycles > 3 and .gc.reclaimed_bytes > 10000000 and $marked_as_asked" report.json
}

test_all_that_bdwgc_exports_and_declares_is_exported() {
    local theirs
    theirs=$(ldd "$contract" | awk '$1 == "libgc.so.1" { print $3 }')
    grep -ohw 'GC_\w*' /usr/include/gc/*.h | sort -u | comm -12 - <(exported "$theirs") >wanted
    grep -qx GC_malloc wanted
    assert_equal "$(comm -23 wanted <(exported "$replacement/libgc.so.1"))" ''
    assert_equal "$(exported "$replacement/libgc.so.1" | sed '/^GC_/d')" ''
}

run_tests "$@"
