#!/usr/bin/env bash
# phalloc_route, and the other calls that need malloc to be phalloc's, where it is and is not.
# shellcheck source=tests/harness.sh
source "$(dirname "$0")/../harness.sh"

shared=(-L"$build/.libs" -lphalloc "-Wl,-rpath,$build/.libs")
archive=$build/.libs/libphalloc.a
router=$scratch/router.o

compile() {
    cc -D_GNU_SOURCE -fno-builtin -I"$sources/lib/api" "$@"
}

compile -c "$sources/tests/api/router.c" -o "$router" || exit

# replace ALLOCATES FREES [OPTION...]: makes own.o, with those symbols. FREES may be empty.
replace() {
    compile -c -fPIC -DALLOCATES="\"$1\"" ${2:+"-DFREES=\"$2\""} "${@:3}" \
        "$sources/tests/api/replacements.c" -o own.o
}

# routes COMMAND...
routes() {
    "$@" >output
    assert_equal "$(<output)" $'routed\nrouted'
}

# refuses FUNCTION COMMAND...: for the heap and for the region.
refuses() {
    "${@:2}" >output
    local line="-1 ENOTSUP cannot route: this process's $1 is not phalloc's*"
    assert_matches "$(<output)" "$line"$'\n'"$line"
}

test_it_routes_however_the_library_is_linked() {
    cc "$router" "${shared[@]}"
    routes ./a.out
    routes env PHALLOC_CHECKS=strict PHALLOC_GC=collect ./a.out
    cc "$router" "$archive"
    routes ./a.out
    cc -static "$router" "$archive"
    routes ./a.out
    compile -no-pie -fno-pie "$sources/tests/api/router.c" "${shared[@]}"
    routes ./a.out
}

test_a_library_that_is_loaded_late_refuses_unless_it_was_preloaded() {
    compile -DLOADS "$sources/tests/api/router.c"
    refuses malloc ./a.out dlopen "$library"
    refuses malloc ./a.out deepbind "$library"
    routes env LD_PRELOAD="$library" ./a.out dlopen "$library"
    # In a namespace of its own it has its own errno too.
    assert_matches "$(./a.out dlmopen "$library")" "-1 * this process's malloc is not*"
}

test_it_refuses_behind_another_allocator() {
    cc "$router" -lc "${shared[@]}"
    refuses malloc ./a.out
    replace malloc free
    cc -shared own.o -o other.so
    cc "$router" "${shared[@]}"
    refuses malloc env LD_PRELOAD="$PWD/other.so" ./a.out
}

test_it_refuses_under_a_sanitizer() {
    cc -fsanitize=address -x c - <<<'int main(void) {}' || skip "there is no AddressSanitizer"
    export ASAN_OPTIONS=detect_leaks=0
    ./a.out || skip "AddressSanitizer does not run here"
    cc -fsanitize=address "$router" "${shared[@]}"
    refuses malloc ./a.out
}

test_it_refuses_under_valgrind() {
    valgrind -q true || skip "Valgrind does not run here"
    cc "$router" "${shared[@]}"
    refuses malloc valgrind -q ./a.out
}

test_it_names_the_function_that_the_program_has_replaced() {
    local case words
    for case in malloc:malloc:free calloc:calloc: aligned_alloc:aligned_alloc: \
        'operator new:_Znwm:_ZdlPv' 'operator new:_Znwm:' 'operator new[[]]:_Znam:_ZdaPv' \
        'nothrow operator new:_ZnwmRKSt9nothrow_t:' 'aligned operator new:_ZnwmSt11align_val_t:'; do
        IFS=: read -ra words <<<"$case"
        replace "${words[1]}" "${words[2]-}"
        cc "$router" own.o "${shared[@]}"
        refuses "${words[0]}" ./a.out
    done
}

test_a_static_program_with_its_own_operator_new_is_refused() {
    replace _Znwm _ZdlPv
    cc "$router" own.o "$archive"
    refuses 'operator new' ./a.out
    cc -static "$router" own.o "$archive"
    refuses 'operator new' ./a.out
}

test_a_pool_of_phallocs_memory_is_refused() {
    replace malloc free -DPOOLS
    cc "$router" own.o "${shared[@]}"
    refuses malloc ./a.out
}

test_a_wrapper_is_routed_and_may_route() {
    replace malloc free -DWRAPS
    cc "$router" own.o "${shared[@]}"
    routes ./a.out
    replace _Znwm '' -DROUTES
    cc "$router" own.o "${shared[@]}"
    routes ./a.out
}

test_there_is_no_persistent_malloc_or_profile_behind_another_allocator() {
    cc "$router" "${shared[@]}"
    assert_equal "$(PHALLOC_PERSIST=heap ./a.out) $(PHALLOC_SAMPLE=on ./a.out)" 'persistent profiled'
    cc "$router" -lc "${shared[@]}"
    assert_equal "$(PHALLOC_PERSIST=heap ./a.out 2>errors) $(PHALLOC_SAMPLE=on ./a.out)" 'ENOTSUP ENOTSUP'
    assert_matches "$(<errors)" 'phalloc: PHALLOC_PERSIST has had no effect: *'
}

run_tests "$@"
