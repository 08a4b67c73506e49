#!/usr/bin/env bash
# phalloc.hpp, as the build's compiler has built it, and rebuilt with clang and with libc++.
# shellcheck source=tests/harness.sh
source "$(dirname "$0")/../harness.sh"

subject=$build/tests/cxx/subject
options=(-Wall -Wextra -Wconversion -Wshadow -Wpedantic -Werror -I"$sources/lib/api")
shared=(-L"$build/.libs" -lphalloc "-Wl,-rpath,$build/.libs" -pthread)

# rebuild OPTION...
rebuild() {
    clang++ "$@" -x c++ - <<<$'#include <cstddef>\nint main() {}' || skip "clang++ $* does not work"
    clang++ "${options[@]}" "$@" "$sources/tests/cxx/subject.cc" "${shared[@]}" -o rebuilt
}

# run_cases PROGRAM
run_cases() {
    local name
    for name in rollback layouts pointers routes regions threads; do
        rm -f heap
        "$1" "$name"
    done
}

test_containers_survive_restarts() {
    assert_equal "$("$subject" grow) $("$subject" grow) $("$subject" grow)" '1 2 3'
}

test_transactions_roots_routes_and_regions() {
    run_cases "$subject"
    PHALLOC_GC=collect PHALLOC_CHECKS=strict run_cases "$subject"
}

test_containers_and_layouts_survive_another_compiler() {
    rebuild -std=c++20 -fno-rtti
    assert_equal "$("$subject" grow) $(./rebuilt grow) $("$subject" grow)" '1 2 3'
    "$subject" layouts
    ./rebuilt layouts
    run_cases ./rebuilt
}

test_another_standard_library_works_but_refuses_this_ones_roots() {
    rebuild -std=c++17 -stdlib=libc++
    "$subject" grow >output
    assert_status 1 ./rebuilt grow >output
    assert_matches "$(<output)" 'the root "store" was made with another layout*'
    rm heap
    assert_equal "$(./rebuilt grow) $(./rebuilt grow)" '1 2'
    run_cases ./rebuilt
}

# Files hold these numbers, so a change to the header must not change them.
test_fingerprints_stay_as_they_are() {
    assert_equal "$("$subject" fingerprint)" e6d6e6749a4a7bff
}

test_roots_that_would_dangle_do_not_compile() {
    assert_status 1 c++ -std=c++17 -fsyntax-only "${options[@]}" -x c++ - 2>errors <<'END'
#include <memory_resource>
#include <phalloc.hpp>
struct Virtual { virtual ~Virtual(); };
struct Shared { phalloc::vector<std::shared_ptr<long>> all; };
void use(phalloc::heap &heap) {
    heap.find<Virtual *>(""), heap.find<Shared>(""), heap.find<std::function<void()>>("");
    heap.find<void (*)()>(""), heap.find<std::pmr::vector<long>>("");
}
END
    local cause
    for cause in 'virtual functions' 'std::function' 'std::shared_ptr' 'pointer to a function' pmr; do
        grep -q "error: static.* failed.*$cause" errors || fail "nothing refused $cause"
    done
}

test_a_route_is_refused_where_exceptions_would_be_in_the_heap() {
    [[ -f $(c++ -print-file-name=libstdc++.a) ]] || skip 'there is no static libstdc++'
    c++ -static-libstdc++ "$build"/tests/cxx/*subject.o "${shared[@]}"
    assert_status 1 ./a.out routes >output
    assert_matches "$(<output)" 'cannot route: exceptions would be allocated in the heap*'
    ./a.out rollback
}

run_tests "$@"
