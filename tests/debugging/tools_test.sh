#!/usr/bin/env bash
# Heap files and regions under Memcheck, AddressSanitizer and ThreadSanitizer.
# shellcheck source=tests/harness.sh
source "$(dirname "$0")/../harness.sh"

mistakes=(overflow overflow_within_class overflow_of_large overflow_in_region use_after_free
    use_after_resize use_after_free_and_reopen use_after_reopen_and_free use_after_rollback
    use_after_destroy)

# compile COMPILER OUTPUT [OPTION...]
compile() {
    if (($# > 2)) && ! { "$1" "${@:3}" -x c - <<<'int main(void) {}' && ./a.out; }; then
        skip "$1 ${*:3} does not work here"
    fi
    "$1" -g "${@:3}" -D_GNU_SOURCE -I"$sources/lib/api" "$sources/tests/debugging/subject.c" -o "$2" \
        -L"$build/.libs" -lphalloc "-Wl,-rpath,$build/.libs" -pthread
}

compile cc "$scratch/plain" || exit

# passes COMMAND...: with not a word from the tool.
passes() {
    "$@" 2>errors || fail "$(<errors)"
    assert_equal "$(<errors)" ''
}

test_memcheck_sees_every_mistake_and_nothing_else() {
    valgrind -q true || skip 'Valgrind does not run here'
    "$scratch/plain" correct
    passes valgrind -q --leak-check=full "$scratch/plain" correct collector
    rm heap
    valgrind -q "$scratch/plain" "${mistakes[@]}" 2>errors
    # Each is reported once, and only in `touch`.
    assert_equal "$(sed -n '/Invalid write/{n;n;s/.*: \(.*\) (.*/\1/p}' errors | xargs)" "${mistakes[*]}"
    assert_equal "$(grep -c '^==[0-9]*== [A-Z]' errors)" "${#mistakes[@]}"
    grep -q "0 bytes after a block of size 5 alloc'd" errors
}

test_address_sanitizer_sees_every_mistake_and_nothing_else() {
    export ASAN_OPTIONS=detect_leaks=0:symbolize=0
    compile cc subject -fsanitize=address
    "$scratch/plain" correct
    passes ./subject correct collector
    local mistake
    for mistake in "${mistakes[@]}"; do
        rm heap
        assert_status 1 ./subject "$mistake" 2>errors
        grep -q 'use-after-poison' errors || fail "$mistake: $(<errors)"
    done
    assert_status 134 ./subject double_free 2>errors
    grep -q 'double free' errors
}

test_nothing_leaks_from_the_quarantine_into_the_file() {
    [[ -x $build/cli/phalloc ]] || skip 'the command is not built'
    compile cc subject -fsanitize=address
    ASAN_OPTIONS=detect_leaks=0 ./subject correct
    assert_equal "$("$build/cli/phalloc" heap info --walk --json heap | jq .walk.unreached.blocks)" 0
}

# sees_only_real_races COMPILER
sees_only_real_races() {
    [[ $(uname -m) == x86_64 ]] || skip 'heaps under ThreadSanitizer are for x86-64'
    export TSAN_OPTIONS=symbolize=0
    compile "$1" subject -fsanitize=thread
    passes ./subject correct
    "$scratch/plain" correct
    assert_status 66 ./subject race 2>errors
    grep -q 'data race' errors

    rm heap
    "$scratch/plain" correct
    assert_status 2 ./subject correct >output
    assert_matches "$(<output)" '*is taken by ThreadSanitizer, which leaves heaps only 0x55*'
}

test_thread_sanitizer_sees_only_real_races() {
    sees_only_real_races cc
}

# clang links the sanitizer into the program, which starts after phalloc.
test_so_does_clangs() {
    sees_only_real_races clang
}

run_tests "$@"
