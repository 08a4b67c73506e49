/*
 * The collector's tasks on a busy machine. One that sleeps until it is given the waiter's processor
 * stands for one that another process holds up, so a wait that does not offer that never ends.
 */
#include "lib/gc/planner.h"
#include "lib/os/core/clock.h"
#include "lib/os/process/hosting.h"
#include "lib/os/process/marker_process.h"
#include "lib/os/process/processors.h"
#include "lib/os/process/sandbox.h"
#include "tests/heap/support/isolate.h"

#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

static cpu_set_t home, abroad;
static atomic_uint has_started, has_finished, may_end;

/* The collector gets two processors, and this thread stays on the first. */
static void settle(void) {
    cpu_set_t allowed, both;
    REQUIRE(sched_getaffinity(0, sizeof allowed, &allowed) == 0);
    for (size_t number = 0; number < CPU_SETSIZE && !CPU_COUNT(&abroad); number++) {
        cpu_set_t *set = CPU_COUNT(&home) ? &abroad : &home;
        if (CPU_ISSET(number, &allowed))
            CPU_SET(number, set);
    }
    CPU_OR(&both, &home, &abroad);
    SKIP_UNLESS(CPU_COUNT(&abroad), "there is only one processor");
    SKIP_UNLESS(ph_sandbox_allows(PH_FACILITY_AFFINITY) &&
                    sched_setaffinity(0, sizeof both, &both) == 0,
                "the system does not let a task choose its processor");
    ph_processors_refresh();
    REQUIRE(sched_setaffinity(0, sizeof home, &home) == 0);
}

static bool is_on(int task, const cpu_set_t *processor) {
    cpu_set_t set = {0};
    PH_RAW_SYSCALL(SYS_sched_getaffinity, (uintptr_t)task, sizeof set, (uintptr_t)&set);
    return CPU_EQUAL(&set, processor);
}

static void announce(atomic_uint *word) {
    atomic_store(word, 1);
    ph_futex_wake_all(word);
}

static void await(atomic_uint *word) {
    while (!atomic_load(word))
        ph_futex_wait(word, 0);
}

static void work_only_at_home(void) {
    static atomic_uint never;
    announce(&has_started);
    do
        ph_futex_wait_for(&never, 0, 10 * PH_MILLISECOND);
    while (!is_on(0, &home));
    announce(&has_finished);
}

static struct ph_task threads[2];

/* Both must then be hosted again in order to end. */
static int help(void *thread) {
    await(&has_started);
    if (thread == &threads[0])
        work_only_at_home();
    while (!atomic_load(&may_end))
        ph_rest_while(thread, &may_end, 0);
    work_only_at_home();
    return 0;
}

ISOLATED_TEST(a_helper_that_is_held_up_gets_the_waiters_processor_for_as_long_as_that_waits) {
    settle();
    const uint64_t mask = ph_signals_block();
    for (size_t index = 0; index < COUNT(threads); index++) {
        REQUIRE(ph_task_start(&threads[index], PH_TASK_THREAD, help, &threads[index]));
        ph_set_affinity(threads[index].id, PH_AFFINITY_ELSEWHERE);
    }
    ph_signals_restore(mask);
    announce(&has_started);
    ph_host_while(threads, COUNT(threads), &has_finished, 0);
    assert_true(is_on(threads[0].id, &abroad) && is_on(threads[1].id, &abroad));
    announce(&may_end);
    ph_host_to_end(threads, COUNT(threads));
}

static int deputy_id;

static void held_up_job(void *context) {
    (void)context;
    PH_RAW_SYSCALL(SYS_prctl, PR_SET_PDEATHSIG, SIGKILL); /* in case the test fails */
    deputy_id = (int)PH_RAW_SYSCALL(SYS_getpid, 0);
    work_only_at_home();
    while (!atomic_load(&may_end))
        ph_marker_process_yield();
}

static void start_held_up_deputy(void) {
    settle();
    ph_marker_process_set_budget((struct ph_marker_process_budget){1, 2, PH_MILLISECOND});
    REQUIRE(ph_marker_process_start(PH_MARKER_SHARES_MEMORY, held_up_job, NULL));
    await(&has_started);
}

ISOLATED_TEST(a_deputy_that_is_held_up_gets_the_processor_of_a_thread_that_lends_it_time) {
    start_held_up_deputy();
    while (!atomic_load(&has_finished)) {
        ph_marker_process_donate(ph_now() + 5 * PH_MILLISECOND);
        assert_true(is_on(deputy_id, &abroad));
    }
    ph_marker_process_stop();
}

ISOLATED_TEST(a_deputy_that_is_held_up_gets_the_processor_of_a_thread_that_waits_for_its_end) {
    start_held_up_deputy();
    ph_marker_process_stop();
    assert_true(atomic_load(&has_finished));
}

static void brief_job(void *context) {
    (void)context;
    deputy_id = (int)PH_RAW_SYSCALL(SYS_getpid, 0);
}

/* A program that waits with __WALL could have reaped it, and another task could have its id. */
ISOLATED_TEST(a_deputy_that_has_ended_is_not_moved) {
    settle();
    ph_marker_process_set_budget((struct ph_marker_process_budget){1, 2, PH_MILLISECOND});
    REQUIRE(ph_marker_process_start(PH_MARKER_SHARES_MEMORY, brief_job, NULL));
    REQUIRE(waitid(P_ALL, 0, &(siginfo_t){0}, WEXITED | WNOWAIT | __WALL) == 0);
    REQUIRE(sched_setaffinity(deputy_id, sizeof home, &home) == 0);
    ph_marker_process_set_budget((struct ph_marker_process_budget){0, 1, PH_MILLISECOND});
    assert_true(is_on(deputy_id, &home));
    ph_marker_process_stop();
}

static void keep_abroad_busy(void *unused) {
    (void)unused;
    REQUIRE(sched_setaffinity(0, sizeof abroad, &abroad) == 0);
    for (;;)
        ph_now();
}

static _Atomic size_t allowance;

static void endless_job(void *context) {
    (void)context;
    for (;; ph_marker_process_yield())
        atomic_store(&allowance, ph_marker_process_worker_limit());
}

static void watch_until(size_t spare) {
    do {
        ph_sleep_for(PH_MILLISECOND);
        ph_planner_sample_processors();
    } while (ph_planner_idle_processors() != spare);
}

ISOLATED_TEST(a_processor_that_another_process_keeps_busy_is_left_to_it_and_later_tried_again) {
    settle();
    const pid_t rival = start_child(keep_abroad_busy, NULL);
    watch_until(1);
    REQUIRE(ph_marker_process_start(PH_MARKER_SHARES_MEMORY, endless_job, NULL));
    watch_until(0);
    for (int turn = 0; turn < 20; turn++) {
        ph_marker_process_donate(ph_now() + PH_MILLISECOND);
        assert_in_range(atomic_load(&allowance), 0, 1);
    }
    REQUIRE(kill(rival, SIGKILL) == 0);
    watch_until(1);
    ph_marker_process_stop();
}
