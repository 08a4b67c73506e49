/* Every reading is taken while the processes are blocked, so no result depends on timing. */
#include "cli/compare/process_tree.h"

#include "cli/common/measure.h"
#include "tests/heap/support/require.h"

#include <linux/kcmp.h>
#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

/* A block is several times what a process has besides. */
enum { BLOCK_BYTES = 32 << 20, STACK_BYTES = 1 << 16 };
#define WORK_SECONDS 0.2

static struct process_tree tree;
static int ready[2], finish[2];

/* In the descendants. */

static void take_block(void) {
    REQUIRE(mmap(NULL, BLOCK_BYTES, PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0) != MAP_FAILED);
}

static _Noreturn void hold(void) {
    char byte;
    close(ready[1]);
    _exit(read(finish[0], &byte, 1) != 0);
}

static void private_and_shared_blocks(void) {
    take_block();
    prctl(PR_SET_NAME, "a) S 1 (b");
    if (fork() == 0)
        take_block();
}

static void orphan_with_a_block(void) {
    if (fork() != 0)
        _exit(0);
    take_block();
}

static int hold_in_clone(void *unused) {
    (void)unused;
    hold();
}

static void two_processes_with_one_memory(void) {
    static _Alignas(16) char stack[STACK_BYTES];
    take_block();
    REQUIRE(clone(hold_in_clone, stack + sizeof stack, CLONE_VM | SIGCHLD, NULL) > 0);
}

static void *outlive(void *main_thread) {
    pthread_join(*(pthread_t *)main_thread, NULL);
    take_block();
    hold();
}

static void thread_that_outlives_main(void) {
    static pthread_t main_thread, other;
    main_thread = pthread_self();
    REQUIRE(pthread_create(&other, NULL, outlive, &main_thread) == 0);
    pthread_exit(NULL);
}

static void work_in_parent_and_child(void) {
    const pid_t child = fork();
    while (seconds_on(CLOCK_PROCESS_CPUTIME_ID) < WORK_SECONDS)
        continue;
    if (child == 0)
        _exit(0);
    wait(NULL);
}

/* In the test. */

/* Returns once every process that `prepare` leaves has reached hold. */
static void start(void (*prepare)(void)) {
    char byte;
    assert_true(pipe(ready) == 0 && pipe(finish) == 0);
    if (fork() == 0) {
        close(finish[1]);
        prepare();
        hold();
    }
    close(ready[1]);
    assert_int_equal(read(ready[0], &byte, 1), 0);
    close(ready[0]);
    close(finish[0]);
}

static void stop(void) {
    close(finish[1]);
    while (wait(NULL) > 0)
        continue;
}

static void assert_blocks(void (*prepare)(void), int blocks) {
    start(prepare);
    const struct tree_usage usage = read_process_tree(&tree);
    stop();
    assert_false(usage.is_denied);
    assert_int_equal((int)(usage.bytes / BLOCK_BYTES), blocks);
}

static void processes_are_summed_and_shared_pages_count_once(void **state) {
    (void)state;
    assert_blocks(private_and_shared_blocks, 2);
}

static void an_orphan_counts(void **state) {
    (void)state;
    assert_blocks(orphan_with_a_block, 1);
}

static void a_shared_address_space_counts_once(void **state) {
    (void)state;
    if (syscall(SYS_kcmp, getpid(), getpid(), KCMP_VM, 0, 0) != 0)
        skip();
    assert_blocks(two_processes_with_one_memory, 1);
}

static void a_process_counts_after_its_main_thread_exits(void **state) {
    (void)state;
    assert_blocks(thread_that_outlives_main, 1);
}

static void a_child_from_before_the_tree_does_not_count(void **state) {
    (void)state;
    start(take_block);
    struct process_tree later = open_process_tree();
    const struct tree_usage usage = read_process_tree(&later);
    close_process_tree(&later);
    stop();
    assert_true(usage.bytes == 0);
}

static void processor_time_includes_processes_that_have_ended(void **state) {
    (void)state;
    const double before = read_process_tree(&tree).processor_seconds;
    start(work_in_parent_and_child);
    const double running = read_process_tree(&tree).processor_seconds - before;
    stop();
    const double ended = read_process_tree(&tree).processor_seconds - before;
    /* Each of four fields is rounded down to a tick. */
    assert_true(running > 1.5 * WORK_SECONDS && running <= ended);
}

int main(void) {
    enum { SKIPPED = 77 };
    if (access("/proc/self/smaps_rollup", R_OK) != 0)
        return SKIPPED;
    tree = open_process_tree();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(processes_are_summed_and_shared_pages_count_once),
        cmocka_unit_test(an_orphan_counts),
        cmocka_unit_test(a_shared_address_space_counts_once),
        cmocka_unit_test(a_process_counts_after_its_main_thread_exits),
        cmocka_unit_test(a_child_from_before_the_tree_does_not_count),
        cmocka_unit_test(processor_time_includes_processes_that_have_ended),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
