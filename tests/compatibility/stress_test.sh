#!/usr/bin/env bash
# stress-ng's stressors, which verify their own work, and a short run of mixed_load.c.
# shellcheck source=tests/compatibility/confined.sh
source "$(dirname "$0")/confined.sh"

# Prints the verdict and the complaints, without process ids and times.
run_stressor() {
    once stress-ng --verify --timeout 120 --oomable --temp-path . "$@" >log || fail "$(<log)"
    grep -oE '(un)?successful run|(fail|error|warn|phalloc):.*' log
}

# stress STRESSOR OPERATIONS [OPTION...]
stress() {
    compare stress-ng run_stressor "--$1" 2 "--$1-ops" $(($2 * scale)) "${@:3}"
    assert_equal "$(<actual)" 'successful run'
}

test_malloc() {
    stress malloc 100000 --malloc-bytes 64K --malloc-max 2048 --malloc-touch
}

test_malloc_in_threads() {
    stress malloc 500000 --malloc-bytes 4K --malloc-max 8192 --malloc-pthreads 4
}

test_malloc_of_large_blocks() {
    stress malloc 10000 --malloc-bytes 8M --malloc-max 64
}

# Each operation grows one block, to at most 1.25 GiB in a full run.
test_bigheap() {
    stress bigheap 2000 --bigheap-growth 64K
}

test_pthread() {
    stress pthread 2000 --pthread-max 64
}

test_fork() {
    stress fork 500
}

test_vfork() {
    stress vfork 500
}

test_dynlib() {
    stress dynlib 100
}

test_mixed_load() {
    LD_PRELOAD=$library "$build/tests/compatibility/mixed_load" phalloc contents_survive
}

run_tests "$@"
