#include "lib/os/core/lock.h"
#include "tests/heap/support/isolate.h"
#include "tests/heap/support/kernel.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>

enum { THREADS = 4, TURNS = 50000 };

static struct ph_lock lock = PH_LOCK_INIT(PH_RANK_ARENA);
static size_t turns_taken;

ISOLATED_TEST(a_free_lock_is_taken_once_and_without_the_kernel) {
    assert_true(ph_try_lock(&lock));
    assert_false(ph_try_lock(&lock));
    ph_unlock(&lock);
    ph_lock(&lock);
    assert_false(ph_try_lock(&lock));
    ph_unlock(&lock);
    assert_int_equal(kernel.calls, 0);
}

ISOLATED_TEST(the_holder_of_every_lock_passes_through_and_keeps_them) {
    ph_lock(&lock);
    ph_skips_locking = true;
    ph_lock(&lock);
    assert_true(ph_try_lock(&lock));
    ph_unlock(&lock);
    ph_skips_locking = false;
    assert_false(ph_try_lock(&lock));
}

ISOLATED_TEST(the_holder_of_every_lock_leaves_no_other_lock_taken) {
    ph_skips_locking = true;
    ph_lock(&lock);
    ph_unlock(&lock);
    ph_skips_locking = false;
    assert_true(ph_try_lock(&lock));
}

#ifndef __SANITIZE_THREAD__ /* which has a thread of its own */
static void lock_twice(void *unused) {
    (void)unused;
    ph_lock(&lock);
    ph_lock(&lock);
}

ISOLATED_TEST(a_lone_thread_that_waits_for_itself_aborts) {
    assert_aborts(lock_twice, NULL, "a signal handler interrupted the allocator");
}
#endif

static struct ph_lock outer = PH_LOCK_INIT(PH_RANK_THREADS), peer = PH_LOCK_INIT(PH_RANK_ARENA);

static void lock_inside(void *other) {
    ph_lock(&lock);
    ph_lock(other);
}

ISOLATED_TEST(waiting_out_of_order_aborts_even_if_the_lock_is_free) {
    assert_aborts(lock_inside, &outer, "lock order");
    assert_aborts(lock_inside, &peer, "lock order");
}

ISOLATED_TEST(locks_may_be_taken_in_order_in_series_or_by_trying) {
    ph_lock(&outer);
    ph_lock(&lock);
    ph_lock_in_series(&peer);
    ph_unlock(&outer);
    assert_true(ph_try_lock(&outer));
}

static void require_lock(void *unused) {
    (void)unused;
    ph_assert_held(&lock);
}

static void *lock_and_end(void *unused) {
    ph_lock(&lock);
    ph_assert_held(&lock);
    return unused;
}

ISOLATED_TEST(a_lock_that_is_free_or_another_threads_is_not_held) {
    assert_aborts(require_lock, NULL, "assertion failed");
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, lock_and_end, NULL), 0);
    assert_int_equal(pthread_join(thread, NULL), 0);
    assert_aborts(require_lock, NULL, "assertion failed");
}

static void *take_turns(void *unused) {
    errno = EDOM;
    for (int turn = 0; turn < TURNS; turn++) {
        ph_lock(&lock);
        turns_taken++;
        ph_unlock(&lock);
    }
    REQUIRE(errno == EDOM);
    return unused;
}

/* The lock is held at first until a thread has given up spinning. */
static void contend(void) {
    pthread_t threads[THREADS];
    ph_lock(&lock);
    for (size_t index = 0; index < THREADS; index++)
        assert_int_equal(pthread_create(&threads[index], NULL, take_turns, NULL), 0);
    while (kernel.futex_waits < THREADS)
        sched_yield();
    assert_int_equal(turns_taken, 0);
    ph_unlock(&lock);
    for (size_t index = 0; index < THREADS; index++)
        assert_int_equal(pthread_join(threads[index], NULL), 0);

    assert_int_equal(turns_taken, THREADS * TURNS);
    assert_true(kernel.futex_wakes >= 1);
    assert_int_equal(lock.state, PH_UNLOCKED);
}

ISOLATED_TEST(waiters_sleep_are_woken_and_exclude_each_other) {
    contend();
}

ISOLATED_TEST(an_interrupted_wait_does_not_take_the_lock) {
    kernel_fail(0, 1000);
    contend();
}
