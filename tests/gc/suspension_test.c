/*
 * A program that suspends its threads by signal may catch one that holds a lock of ours. It then
 * waits for the next to answer, which may be waiting for that lock.
 */
#include "lib/gc/collector.h"
#include "lib/heap/managed.h"
#include "lib/heap/space/hooks.h"
#include "lib/heap/thread/thread.h"
#include "lib/os/process/task.h"
#include "tests/heap/support/isolate.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>

enum { SECONDS_TO_ANSWER = 30 };

static pthread_t waiter, holder;
static struct ph_range waiters_stack;
static atomic_bool is_held, is_wanted, has_answered;

static void answer(int number) {
    const uintptr_t here = (uintptr_t)&number;
    /* The program's own collector would search the stack from here up. */
    if (here < waiters_stack.from || here >= waiters_stack.to)
        abort();
    has_answered = true;
}

static void *hold(void *argument) {
    struct ph_lock *lock = argument;
    ph_lock(lock);
    is_held = true;
    while (is_wanted && lock->state != PH_CONTENDED)
        sched_yield();
    if (is_wanted) {
        REQUIRE(pthread_kill(waiter, SIGUSR1) == 0);
        for (int tries = 0; !has_answered; tries++) {
            REQUIRE(tries < SECONDS_TO_ANSWER * 1000);
            usleep(1000);
        }
    }
    ph_unlock(lock);
    return NULL;
}

/* Meanwhile the lock is held, until this thread has waited for it and answered a signal. */
static bool answers_during(void (*act)(void), struct ph_lock *lock) {
    pthread_attr_t attributes;
    void *bottom;
    size_t size;
    waiter = pthread_self();
    assert_int_equal(pthread_getattr_np(waiter, &attributes), 0);
    assert_int_equal(pthread_attr_getstack(&attributes, &bottom, &size), 0);
    pthread_attr_destroy(&attributes);
    waiters_stack = (struct ph_range){(uintptr_t)bottom, (uintptr_t)bottom + size};
    assert_true(signal(SIGUSR1, answer) != SIG_ERR);

    is_held = has_answered = false;
    is_wanted = true;
    assert_int_equal(pthread_create(&holder, NULL, hold, lock), 0);
    while (!is_held)
        sched_yield();
    act();
    is_wanted = false;
    assert_int_equal(pthread_join(holder, NULL), 0);
    return has_answered;
}

static bool is_blocked(int number) {
    sigset_t mask;
    return pthread_sigmask(SIG_BLOCK, NULL, &mask) == 0 && sigismember(&mask, number);
}

static struct ph_lock any_lock = PH_LOCK_INIT(PH_RANK_ARENA);

static void lock_with_signals_blocked(void) {
    const uint64_t mask = ph_signals_block();
    ph_signals_restore(ph_signals_block());
    ph_lock(&any_lock);
    assert_true(is_blocked(SIGUSR1));
    ph_signals_restore(mask);
}

static void must_not_come(int number) {
    (void)number;
    _exit(EXIT_FAILURE);
}

ISOLATED_TEST(a_long_wait_for_a_lock_admits_the_signals_that_only_we_have_blocked) {
    sigset_t own;
    sigemptyset(&own);
    sigaddset(&own, SIGUSR2);
    assert_int_equal(pthread_sigmask(SIG_BLOCK, &own, NULL), 0);
    assert_true(signal(SIGUSR2, must_not_come) != SIG_ERR && raise(SIGUSR2) == 0);
    assert_true(answers_during(lock_with_signals_blocked, &any_lock));
    assert_true(is_blocked(SIGUSR2) && !is_blocked(SIGUSR1));
}

static void grow_area(void *unused, uintptr_t stack_pointer) {
    (void)unused, (void)stack_pointer;
    static struct ph_metadata_mapping area;
    REQUIRE(ph_metadata_grow(&area, area.size + 1));
}

static void grow_area_aside(void) {
    const uint64_t mask = ph_signals_block();
    assert_true(ph_call_on_unscanned_stack(grow_area, NULL));
    ph_signals_restore(mask);
}

ISOLATED_TEST(no_handler_runs_on_the_stack_that_is_set_aside) {
    grow_area_aside();
    assert_true(answers_during(grow_area_aside, &ph_metadata_lock));
}

static void work_briefly(void) {
    ph_collector_work(1);
}

/* Old blocks are written all along, so the lists of dirty pages grow. */
ISOLATED_TEST(a_thread_answers_at_each_step_of_a_cycle) {
    static char *blocks[4096];
    ph_options.gc_barrier = PH_BARRIER_DIRTY_PAGES;
    ph_options.gc_min = PH_MIB;
    for (size_t index = 0; index < COUNT(blocks); index++)
        blocks[index] = ph_managed_allocate_slow(PH_KIND_COLLECTABLE, 8000, PH_MIN_ALIGNMENT);
    size_t answers = 0;
    do {
        answers += answers_during(work_briefly, &ph_metadata_lock);
        for (size_t index = 0; index < COUNT(blocks); index++)
            blocks[index][0]++;
    } while (ph_collector_work(0));
    assert_true(answers > 0);
}
