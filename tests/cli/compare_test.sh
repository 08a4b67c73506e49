#!/usr/bin/env bash
# phalloc compare. Only memory is judged, or a time against a sleep that it must include.
# shellcheck disable=SC2016 # the dollars in single quotes are jq's, or another shell's
# shellcheck source=tests/harness.sh
source "$(dirname "$0")/../harness.sh"
PATH=$build/cli:$PATH
ulimit -c 0

# An allocator that is glibc's, but wastes 64 MiB.
hog=$scratch/libhog.so
cc -w -shared -fPIC -x c - -o "$hog" <<'END'
void *__libc_malloc(unsigned long);
void *malloc(unsigned long size) { return __libc_malloc(size); }
__attribute__((constructor)) static void waste(void) {
    static volatile char ballast[64 << 20];
    for (long at = 0; at < sizeof ballast; at += 4096)
        ballast[at] = 1;
}
END
three=(phalloc compare --only glibc --with "$hog")

test_it_lists_only_allocators_that_serve_malloc() {
    phalloc compare --list --json --with "mine=$hog" >listing
    assert_matches "$(jq -r '.[].name' listing | xargs)" 'phalloc glibc*mine'
    assert_equal "$(jq -r '.[0].file' listing)" "$(realpath "$library")"
    assert_equal "$(phalloc compare --list --json --only 'phalloc, GLIBC' | jq -r '.[].name' | xargs)" 'phalloc glibc'
    assert_status 1 phalloc compare --list --with libm.so.6
    assert_status 1 phalloc compare --list --with ./missing.so
}

test_a_peer_on_the_library_path_is_found() {
    cp "$hog" libhoard.so
    assert_matches "$(LD_LIBRARY_PATH=$PWD phalloc compare --list)" "*hoard *$PWD/libhoard.so*"
}

test_runs_are_interleaved_and_each_has_its_allocator() {
    "${three[@]}" --runs 3 --memory-runs 2 sh -c 'name=${LD_PRELOAD-glibc}; name=${name##*/lib}; echo ${name%%.*} >>log'
    xargs -n 3 <log >rounds
    assert_equal "$(wc -l <rounds)" 6
    assert_equal "$(sort -u rounds | grep glibc | grep hog | grep -c phalloc)" 6
}

test_variables_reach_phalloc_and_the_probes_leave_no_trace() {
    PHALLOC_STATS=%p.json "${three[@]}" --runs 2 --warmups 0 --memory-runs 0 ls
    assert_equal "$(jq -r 'select(.activity.refills > 0).program' ./*.json | xargs)" 'ls ls'
    assert_equal "$(find . -name '*.json' | wc -l)" 2
}

test_a_bad_variable_is_named_once() {
    assert_equal "$(PHALLOC_GC=maybe "${three[@]}" --runs 2 true 2>&1 | grep -c 'ignoring PHALLOC_GC')" 1
}

test_a_program_that_contains_phalloc_gets_a_warning() {
    cc -x c - -o linked -x none -Wl,--undefined=phalloc_version "$build/.libs/libphalloc.a" <<<'int main(void) {}'
    assert_matches "$(phalloc compare --runs 1 --only glibc ./linked 2>&1)" '*linked has phalloc linked in*'
}

test_figures_are_each_runs_own() {
    "${three[@]}" --runs 6 --json sleep 0.02 >results
    jq -e '.runs == 6 and .command == ["sleep", "0.02"] and all(.allocators[].seconds;
        (.samples | length) == 6 and 0.02 <= .least and .least <= .median and .median <= .most)' results
    jq -e '.allocators | map(.peak_bytes) | .[1].most < 16e6 and .[2].least > 64e6 and
        .[2].phalloc_ratio < 0.25 and .[2].within_noise == false' results
}

test_memory_runs_follow_the_runs_unless_given() {
    assert_equal "$("${three[@]}" --runs 2 --json true | jq .memory_runs)" 2
    assert_equal "$("${three[@]}" --json true | jq .memory_runs)" 6
    "${three[@]}" --runs 1 --memory-runs 0 --json true >results
    jq -e 'all(.allocators[]; has("mean_bytes") and .mean_bytes == null and .idle_bytes == null)' results
}

# Prints a script that runs its argument in memory runs only. A timed run's parent is the command.
in_memory_runs() {
    echo '[ "$(cut -d " " -f 4 /proc/$PPID/stat)" = "$(cat command.pid)" ] || exit 0;' "$1"
}

# compare_once OPTION...: one run of each kind, with the command's process id in command.pid.
compare_once() (
    echo "$BASHPID" >command.pid
    exec "${three[@]}" --runs 1 --warmups 0 "$@"
)

test_mean_and_idle_memory_are_of_all_processes_of_one_run() {
    [[ -e /proc/self/smaps_rollup ]] || skip 'the kernel does not report PSS'
    # Under the hog, the shell and its orphan hold 64 MiB each. The shell waits for a number of the
    # sampler's pauses, so that it gets its readings on a busy machine too.
    cat >program <<'END'
(sleep 600 & echo $! >>orphans)
unset LD_PRELOAD
pauses() { awk '/^voluntary/ { print $2 }' /proc/$PPID/status; }
enough=$(($(pauses) + 30))
until sleep 1 && [ "$(pauses)" -gt $enough ]; do :; done
END
    compare_once --memory-runs 2 --json sh -c "$(in_memory_runs '. ./program')" >results
    xargs kill <orphans
    jq -e '.allocators | map(.idle_bytes.samples | map(. / 1048576 / 32 | floor)) ==
        [[0, 0], [0, 0], [4, 4]]' results
    jq -e '.allocators | map(.mean_bytes) | .[1].most < 16e6 and .[2].least > 64e6 and
        .[2].most < 200e6 and .[2].phalloc_ratio < 0.5' results
}

test_a_program_can_wait_for_its_orphan_to_disappear() {
    local script='pid=$(sleep 0.05 >/dev/null & echo $!); while kill -0 $pid; do sleep 0.02; done'
    compare_once sh -c "$(in_memory_runs "touch ran; $script")"
    [[ -e ran ]]
}

test_a_failure_in_a_memory_run_counts() {
    assert_status 1 compare_once --json \
        sh -c "$(in_memory_runs 'case $LD_PRELOAD in *libhog*) exit 3; esac')" >results
    jq -e '.allocators | map(.failure) == [null, null, "exit status 3"]' results
}

test_the_table_says_what_is_noise() {
    assert_matches "$("${three[@]}" --runs 6 --memory-runs 0 true | grep '^hog' | tail -1)" 'hog * 9[0-9]% less'
    "${three[@]}" --runs 2 --memory-runs 0 true >table
    assert_equal "$(grep -c 'within the noise.*within the noise' table)" 2
    grep 'takes 6 runs or more' table
}

test_a_file_is_input_for_every_run_and_a_pipe_for_none() {
    printf 'skipped\nline\n' >input
    { read -r && "${three[@]}" --runs 2 sh -c 'cat >>log'; } <input
    assert_equal "$(sort log | uniq -c | xargs)" '15 line'
    mkfifo pipe
    exec 3<>pipe
    echo line >&3
    assert_matches "$("${three[@]}" --runs 1 cat <&3 2>&1)" '*got no input*'
}

test_output_is_dropped_unless_asked_for() {
    local noisy=(--runs 1 --json sh -c 'echo out; echo error >&2')
    "${three[@]}" "${noisy[@]}" 2>errors | jq -e .runs
    assert_equal "$(<errors)" ''
    "${three[@]}" --show-output "${noisy[@]}" 2>errors | jq -e .runs
    assert_equal "$(sort errors | uniq -c | xargs)" '9 error 9 out'
}

test_a_failure_under_one_allocator_spares_the_rest() {
    local crashing=(--runs 2 sh -c 'case $LD_PRELOAD in *libhog*) echo last words >&2; kill -SEGV $$; esac')
    assert_status 1 "${three[@]}" --ignore-status "${crashing[@]}" >table 2>errors
    assert_equal "$(<errors)" $'phalloc: sh failed under hog: Segmentation fault\nlast words'
    assert_matches "$(<table)" '*hog *failed: Segmentation fault*against*glibc*'
    assert_status 1 "${three[@]}" --json "${crashing[@]}" >results
    jq -e '.allocators | map(has("seconds")) == [true, true, false]' results
}

test_a_program_that_fails_anyway_is_not_compared() {
    assert_status 1 "${three[@]}" false >table 2>errors
    assert_matches "$(<table)$(<errors)" 'phalloc: false failed under glibc: exit status 1*nothing to compare*'
    "${three[@]}" --runs 1 --ignore-status false
    assert_status 127 phalloc compare missing
}

test_bad_arguments_are_refused() {
    local bad
    for bad in --runs={0,x,1.5,99999999999999999999} --{warmups,memory-runs}=-1 --only={nothing,glibc\,} \
        --with={"glibc=$hog","=$hog",name=}; do
        assert_status 2 phalloc compare "$bad" true
    done
    assert_status 2 phalloc compare
}

run_tests "$@"
