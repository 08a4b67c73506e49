#!/usr/bin/env bash
# The length of the fast paths in the library as it is built, counted by callgrind.
# shellcheck source=tests/budgets/budget.sh
source "$(dirname "$0")/budget.sh"

setting() {
    sed -n "s/^$1 = //p" "$build/Makefile"
}

[[ $(uname -m) == x86_64 ]] || skip 'the budgets are for x86-64'
[[ $(setting CFLAGS) == '-g -O2' ]] || skip 'the budgets are for the default CFLAGS'

leeway=$(budget_of instructions.leeway)
# Some distributions' compilers start each function with one more instruction.
if [[ $($(setting CC) -E -P - <<<'__GNUC__ __clang__ __CET__') == '12 __clang__ __CET__' ]]; then
    leeway=0
fi

# count [VARIABLE=VALUE]: prints each path's name and its instructions a call, rounded up.
count() {
    # Valgrind cannot read every compiler's debugging information.
    objcopy --strip-debug "$library" libphalloc.so
    objcopy --strip-debug "$subjects/fast_paths" fast_paths
    env LD_PRELOAD="$PWD/libphalloc.so" "$@" valgrind -q --tool=callgrind --vgdb=no \
        --compress-strings=no --callgrind-out-file=profile ./fast_paths
    # A call is a line with the callee's object, one with the count, and one with the total cost.
    awk -F '[= ]' '
        $1 == "fn" { path = sub(/^measure_/, "", $2) ? $2 : "" }
        $1 == "cob" { is_ours = /libphalloc/ }
        $1 == "calls" {
            count = $2
            getline
            if (path && is_ours) { calls[path] += count; cost[path] += $2 }
            is_ours = 0
        }
        END { for (path in calls) print path, int((cost[path] + calls[path] - 1) / calls[path]) }
    ' profile
}

test_the_fast_paths_have_not_grown() {
    local path status=0
    count >counts
    for path in malloc free new new_array delete sized_delete delete_array; do
        assert_within_budget "instructions.$path" "$(value_of $path counts)" "$leeway" || status=1
    done
    return "$status"
}

test_a_longer_path_is_noticed() {
    count PHALLOC_CHECKS=strict >counts
    assert_over_budget instructions.malloc "$(value_of malloc counts)" "$leeway"
    assert_over_budget instructions.free "$(value_of free counts)" "$leeway"
}

run_tests "$@"
