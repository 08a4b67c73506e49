/* What a program may do to itself while a cycle runs beside it, and what must not pile up. */
#include "tests/gc/barriers/disruptions.h"

#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>

/* The first child would be the namespace's init, and there can be no other once that has ended. */
static void fork_in_new_namespace(void) {
    OR_SKIP(unshare(CLONE_NEWPID) == 0 || unshare(CLONE_NEWUSER | CLONE_NEWPID) == 0);
    capture_standard_error();
    for (int round = 0; round < 3; round++)
        run_paced_cycle();
    end_capture();
    const pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0)
        _exit(getpid() != 1);
    check_child_succeeds(child);
}

PROBE(no_helper_enters_a_new_pid_namespace) {
    fork_in_new_namespace();
}

static void kill_for_close_range(void) {
    filter_calls((const long[]){SYS_close_range, -1}, SECCOMP_RET_KILL_PROCESS);
}

PROBE(no_trial_of_a_filter_enters_a_new_pid_namespace) {
    restart_after(kill_for_close_range);
    fork_in_new_namespace();
}

/* It would dump the program's core. */
PROBE(no_helper_is_started_for_a_filter_to_kill) {
    restart_after(kill_for_close_range);
    capture_standard_error();
    play_in_steps(start_slow_game(), 3);
    const char *message = end_capture();
    CHECK(strstr(message, "doing without") && !strstr(message, "has died"));
    CHECK(counter("gc.reclaimed_bytes") > 0);
}

static void count_call(void *block, void *calls) {
    (void)block;
    ++*(size_t *)calls;
}

static void finalize_many(size_t rounds) {
    enum { EACH_ROUND = 20000 };
    static size_t calls;
    const size_t before = calls;
    for (size_t round = 0; round < rounds; round++) {
        for (int count = 0; count < EACH_ROUND; count++)
            CHECK(phalloc_gc_set_finalizer(phalloc_gc_malloc(16),
                                           &(phalloc_finalizer){.run = count_call, .data = &calls},
                                           NULL) == 0);
        CHECK(phalloc_gc_collect() == 0);
    }
    CHECK(calls - before > rounds * EACH_ROUND / 2);
}

PROBE(finalizers_that_have_run_take_no_room) {
    finalize_many(4);
    const intmax_t before = status_bytes("VmData:");
    finalize_many(30);
    CHECK_AT_MOST(status_bytes("VmData:") - before, 8 * MIB);
    CHECK(cycles_as_asked() > 0);
}

/* Page by page, that would take minutes. */
PROBE(a_vast_mapping_that_a_copy_lacked_may_go) {
    const size_t size = 32768 * GIB;
    void *vast = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    OR_SKIP(vast != MAP_FAILED && madvise(vast, size, MADV_DONTFORK) == 0);
    CHECK(phalloc_gc_collect() == 0);
    CHECK(munmap(vast, size) == 0);
    OR_SKIP(setrlimit(RLIMIT_CPU, &(struct rlimit){10, 10}) == 0);
    CHECK(phalloc_gc_collect() == 0);
    CHECK_EQUAL(cycles_as_asked(), 2);
}

static void allocate_in_child_of_vfork(void) {
    /* NOLINTBEGIN(clang-analyzer-*vfork,clang-analyzer-unix.Vfork): shells do so */
    const pid_t child = vfork();
    if (child == 0) {
        make_garbage(MIB / 2);
        _exit(EXIT_SUCCESS);
    }
    /* NOLINTEND(clang-analyzer-*vfork,clang-analyzer-unix.Vfork) */
    check_child_succeeds(child);
}

PROBE(a_child_of_vfork_leaves_the_cycle_to_its_parent) {
    keep_alive(32 * MIB);
    CHECK(phalloc_gc_collect() == 0);
    begin_cycle();
    const uint64_t cycles = cycles_done();
    allocate_in_child_of_vfork();
    finish_cycle();
    CHECK_EQUAL(cycles_done(), cycles + 1);
    CHECK_EQUAL(counter("gc.skipped_for_threads"), 0);
}

/* The heap takes every last address while the helper marks. */
PROBE(a_shortage_in_mid_cycle_finds_room_for_the_tables) {
    await_helper(start_slow_game());
    phalloc_gc_disable();
    const rlim_t most = (rlim_t)status_bytes("VmSize:") + 8 * MIB;
    OR_SKIP(setrlimit(RLIMIT_AS, &(struct rlimit){most, most}) == 0);
    while (phalloc_gc_malloc_pointer_free(16 * KIB))
        continue;
    while (mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED)
        continue;
    capture_standard_error();
    phalloc_gc_enable();
    phalloc_gc_hold();
    const bool succeeds = phalloc_gc_malloc_pointer_free(MIB);
    end_capture();
    CHECK(succeeds);
}
