/* Threads, the allocation lock and fork. Only the main thread may fail a cmocka test. */
#define GC_NO_THREAD_REDIRECTS
#include "tests/libgc/contract.h"

#include <gc/javaxfc.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/wait.h>

enum { THREADS = 3 };

static sem_t arrived, released;

static void await(sem_t *semaphore) {
    while (sem_wait(semaphore) != 0)
        continue; /* bdwgc's signals interrupt it */
}

static void *park(void *result) {
    sem_post(&arrived);
    await(&released);
    return result;
}

/* Returns a new witness if its own survived the wait. */
static void *hold_witnesses(void *blocking) {
    void *volatile held[CROWD];
    for (int index = 0; index < CROWD; index++)
        held[index] = new_witness();
    if (blocking != NULL)
        GC_do_blocking(park, NULL);
    else
        park(NULL);
    bool intact = GC_thread_is_registered();
    for (int index = 0; index < CROWD; index++)
        intact &= is_intact(held[index]);
    return intact ? new_witness() : NULL;
}

static void collect_while_parked(void) {
    await(&arrived);
    collect_and_reuse();
    sem_post(&released);
}

TEST(a_threads_stack_and_result_are_roots) {
    for (uintptr_t blocking = 0; blocking < 2; blocking++) {
        pthread_t thread;
        assert_int_equal(GC_pthread_create(&thread, NULL, hold_witnesses, (void *)blocking), 0);
        collect_while_parked();
        collect_and_reuse();
        void *result = NULL;
        assert_int_equal(GC_pthread_join(thread, &result), 0);
        assert_true(result != NULL && is_intact(result));
    }
}

static void *register_and_hold(void *success) {
    struct GC_stack_base base;
    *(bool *)success = !GC_thread_is_registered() && GC_get_stack_base(&base) == GC_SUCCESS &&
                       GC_register_my_thread(&base) == GC_SUCCESS &&
                       GC_register_my_thread(&base) == GC_DUPLICATE &&
                       hold_witnesses(NULL) != NULL && GC_unregister_my_thread() == GC_SUCCESS &&
                       !GC_thread_is_registered();
    return NULL;
}

TEST(a_foreign_thread_registers_itself) {
    GC_allow_register_threads();
    pthread_t thread;
    bool success = false;
    assert_int_equal(pthread_create(&thread, NULL, register_and_hold, &success), 0);
    collect_while_parked();
    pthread_join(thread, NULL);
    assert_true(success);
}

static void *give_base(struct GC_stack_base *base, void *data) {
    assert_true((uintptr_t)base->mem_base > (uintptr_t)__builtin_frame_address(0));
    return data;
}

TEST(the_stack_base_is_above_the_frames) {
    struct GC_stack_base base;
    assert_int_equal(GC_get_stack_base(&base), GC_SUCCESS);
    assert_in_range((uintptr_t)base.mem_base - (uintptr_t)&base, 1, MIB);
    assert_int_equal(GC_register_my_thread(&base), GC_DUPLICATE);
    assert_non_null(GC_get_my_stackbottom(&base));
    assert_in_range((uintptr_t)base.mem_base - (uintptr_t)&base, 1, MIB);
    assert_ptr_equal(GC_call_with_stack_base(give_base, &base), &base);
}

static atomic_bool finished;
static atomic_int faults;

static void *reveal(void *link) {
    GC_hidden_pointer hidden = *(GC_hidden_pointer *)link;
    GC_word cycles = GC_get_gc_no();
    sched_yield();
    faults += GC_get_gc_no() != cycles;
    return hidden != 0 ? GC_REVEAL_POINTER(hidden) : NULL;
}

static void *use_weak_pointers(void *unused) {
    GC_hidden_pointer *link = GC_malloc_atomic(sizeof *link);
    for (*link = 0; !finished;) {
        void *target = GC_call_with_alloc_lock(reveal, link);
        if (target == NULL) {
            target = new_witness();
            *link = GC_HIDE_POINTER(target);
            GC_general_register_disappearing_link((void **)link, target);
        }
        faults += !is_intact(target);
        usleep(100);
    }
    return unused;
}

static void start_lock_users(pthread_t *threads) {
    finished = false;
    for (int index = 0; index < THREADS; index++)
        assert_int_equal(GC_pthread_create(&threads[index], NULL, use_weak_pointers, NULL), 0);
}

static void finish_lock_users(const pthread_t *threads) {
    finished = true;
    for (int index = 0; index < THREADS; index++)
        GC_pthread_join(threads[index], NULL);
    assert_int_equal(faults, 0);
}

TEST(the_allocation_lock_delays_cycles_but_loses_none) {
    pthread_t threads[THREADS];
    start_lock_users(threads);
    for (int round = 0; round < 20; round++)
        collect_and_reuse();
    allocate_until_a_cycle();
    finish_lock_users(threads);
}

TEST(no_cycle_runs_as_the_lock_is_released_or_cycles_are_enabled) {
    pthread_t thread;
    assert_int_equal(GC_pthread_create(&thread, NULL, park, NULL), 0);
    await(&arrived);
    GC_gcollect();
    GC_word before = GC_get_gc_no();
    GC_disable();
    allocate_garbage(2 * GC_get_heap_size());
    if (under_phalloc)
        GC_alloc_lock(); /* bdwgc's does not nest */
    GC_enable();
    if (under_phalloc)
        GC_alloc_unlock();
    assert_int_equal(GC_get_gc_no(), before);
    sem_post(&released);
    GC_pthread_join(thread, NULL);
}

TEST(a_forked_child_collects_whoever_held_the_lock) {
    pthread_t threads[THREADS];
    start_lock_users(threads);
    for (int round = 0; round < 5; round++) {
        void *volatile witness = new_witness();
        pid_t child = fork();
        if (child == 0) {
            GC_word before = GC_get_gc_no();
            GC_gcollect();
            _exit(GC_get_gc_no() == before || !is_intact(witness));
        }
        int status = -1;
        assert_int_equal(waitpid(child, &status, 0), child);
        assert_int_equal(status, 0);
    }
    finish_lock_users(threads);
}

static void *lend_frame(void *place) {
    void *volatile held[CROWD];
    *(void *volatile **)place = held;
    return park(NULL);
}

static void *lend_blocked_frame(void *place) {
    return GC_do_blocking(lend_frame, place);
}

TEST(unregistered_threads_and_blocked_frames_are_no_roots) {
    for (int is_registered = 0; is_registered < 2; is_registered++) {
        pthread_t thread;
        void *place;
        assert_int_equal(is_registered
                             ? GC_pthread_create(&thread, NULL, lend_blocked_frame, &place)
                             : pthread_create(&thread, NULL, lend_frame, &place),
                         0);
        await(&arrived);
        assert_fate(fill_watched(place, 1), searches_everywhere);
        sem_post(&released);
        (is_registered ? GC_pthread_join : pthread_join)(thread, NULL);
    }
}

static atomic_long progress;
static atomic_int thread_events;

static void *keep_allocating(void *unused) {
    for (void *volatile witness = new_witness(); !finished; progress++) {
        faults += !is_intact(witness);
        witness = new_witness();
    }
    return unused;
}

static void await_progress(void) {
    for (long before = progress; progress == before;)
        sched_yield();
}

static void count_thread_event(GC_EventType event, void *thread) {
    thread_events += (pthread_t)thread != pthread_self() && event >= GC_EVENT_THREAD_SUSPENDED;
}

TEST(a_suspended_thread_stands_still_through_a_cycle) {
    pthread_t thread;
    finished = false;
    assert_int_equal(GC_pthread_create(&thread, NULL, keep_allocating, NULL), 0);
    for (int round = 0; round < 3; round++) {
        await_progress();
        GC_suspend_thread(thread);
        long before = progress;
        collect_and_reuse();
        assert_true(GC_is_thread_suspended(thread) && progress == before);
        GC_resume_thread(thread);
        assert_false(GC_is_thread_suspended(thread));

        await_progress();
        GC_stop_world_external();
        before = progress;
        usleep(1000);
        bool stood_still = progress == before;
        GC_start_world_external();
        assert_true(stood_still);
    }
    GC_set_on_thread_event(count_thread_event);
    GC_gcollect();
    GC_set_on_thread_event(NULL);
    finished = true;
    GC_pthread_join(thread, NULL);
    assert_true(thread_events >= 2 && faults == 0);
}

int run_thread_tests(void) {
    sem_init(&arrived, 0, 0);
    sem_init(&released, 0, 0);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_foreign_thread_registers_itself),
        cmocka_unit_test(a_threads_stack_and_result_are_roots),
        cmocka_unit_test(the_stack_base_is_above_the_frames),
        cmocka_unit_test(the_allocation_lock_delays_cycles_but_loses_none),
        cmocka_unit_test(no_cycle_runs_as_the_lock_is_released_or_cycles_are_enabled),
        cmocka_unit_test(a_forked_child_collects_whoever_held_the_lock),
        cmocka_unit_test(unregistered_threads_and_blocked_frames_are_no_roots),
        cmocka_unit_test(a_suspended_thread_stands_still_through_a_cycle),
    };
    return cmocka_run_group_tests_name("threads", tests, NULL, NULL);
}
