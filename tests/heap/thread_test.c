/* Real threads. How they interleave varies, but nothing that is asserted depends on it. */
#include "lib/heap/span/arena.h"
#include "tests/heap/support/calls.h"
#include "tests/heap/support/isolate.h"
#include "tests/heap/support/model.h"

#include <limits.h>
#include <pthread.h>
#include <sched.h>

#ifdef __SANITIZE_THREAD__
enum { STEPS = 1500, SWAPS = 20000 };

const char *__tsan_default_options(void);
const char *__tsan_default_options(void) {
    return "halt_on_error=1";
}
#else
enum { STEPS = 6000, SWAPS = 300000 };
#endif

enum { WORKERS = 4, EXCHANGES = 4, STEPS_PER_THREAD = 100 };

/* Where workers leave blocks for each other. */
static struct exchange {
    pthread_mutex_t lock;
    struct model model;
} exchanges[EXCHANGES];

static struct model workers[WORKERS];
static atomic_int workers_left;

static void exchange_blocks(struct model *model) {
    struct exchange *exchange = &exchanges[choose(&model->choices, EXCHANGES)];
    const size_t count = (size_t)1 << choose(&model->choices, 10);
    pthread_mutex_lock(&exchange->lock);
    if (exchange->model.count)
        model_give(&exchange->model, model, count);
    else
        model_give(model, &exchange->model, count);
    pthread_mutex_unlock(&exchange->lock);
}

static void *work_a_while(void *model) {
    for (int step = 0; step < STEPS_PER_THREAD; step++) {
        model_step(model);
        if (step % 4 == 0)
            exchange_blocks(model);
    }
    return NULL;
}

/* Has no cache at first, and never allocates. */
static void *free_newest(void *argument) {
    struct model *model = argument;
    model_free(model, ph_excess(model->count, choose(&model->choices, 200)), model->count, 1);
    return NULL;
}

/* It sleeps, with blocks of its own in others' hands, while short-lived threads stand in for it. */
static void *work(void *argument) {
    struct model *model = argument;
    for (int turn = 0; turn < STEPS / STEPS_PER_THREAD; turn++) {
        if (one_in(&model->choices, 2))
            work_a_while(model);
        else
            on_own_thread(work_a_while, model);
        on_own_thread(free_newest, model);
    }
    workers_left--;
    return NULL;
}

static void run_workers(void *(*body)(void *), void (*meanwhile)(void)) {
    pthread_t threads[WORKERS];
    workers_left = WORKERS;
    for (size_t index = 0; index < WORKERS; index++)
        assert_int_equal(pthread_create(&threads[index], NULL, body, &workers[index]), 0);
    while (meanwhile && workers_left) {
        meanwhile();
        usleep(2000);
    }
    for (size_t index = 0; index < WORKERS; index++)
        assert_int_equal(pthread_join(threads[index], NULL), 0);
    excuses.races = true;
}

static void stress(size_t largest, void (*meanwhile)(void)) {
    for (size_t index = 0; index < EXCHANGES; index++)
        pthread_mutex_init(&exchanges[index].lock, NULL);
    for (size_t index = 0; index < WORKERS; index++)
        workers[index] =
            (struct model){.choices.seed = index, .budget = 8 * PH_MIB, .largest = largest};
    run_workers(work, meanwhile);

    struct model all = {0};
    for (size_t index = 0; index < WORKERS; index++)
        model_give(&workers[index], &all, SIZE_MAX);
    for (size_t index = 0; index < EXCHANGES; index++)
        model_give(&exchanges[index].model, &all, SIZE_MAX);
    model_finish(&all);
    assert_int_equal(count_heap().resident_bytes, 0);
}

static void trim_and_count(void) {
    ph_heap_trim(0);
    const struct ph_counters counters = count_heap();
    assert_in_range(counters.allocated_bytes, 0, counters.mapped_bytes);
    atomic_fetch_add_explicit(&kernel.now, PH_SECOND, memory_order_relaxed);
}

ISOLATED_TEST(threads_exchange_blocks_and_come_and_go) {
    stress(4 * PH_MIB, NULL);
}

ISOLATED_TEST(threads_do_so_while_another_trims_and_counts) {
    stress(4 * PH_MIB, trim_and_count);
}

ISOLATED_TEST(threads_do_so_while_every_free_purges) {
    ph_options.retain = 0;
    stress(PH_MIB, NULL);
}

ISOLATED_TEST(threads_do_so_with_strict_checks) {
    start_strict_checks();
    stress(PH_SLICE_SIZE, NULL);
}

ISOLATED_TEST(threads_do_so_under_a_limit) {
    ph_options.limit = 16 * PH_MIB;
    stress(PH_MIB, NULL);
}

/* Few blocks to a span, so that spans empty and are reused while frees to them are under way. */
static void *swap_blocks(void *argument) {
    static _Atomic(size_t *) places[16];
    struct choices choices = {.seed = (size_t)((struct model *)argument - workers)};
    for (int call = 0; call < SWAPS; call++) {
        const size_t size = (1 + choose(&choices, 8)) * 16 * PH_KIB;
        size_t *block = allocate(size);
        *block = ph_heap_usable_size(block);
        block = atomic_exchange(&places[choose(&choices, COUNT(places))], block);
        if (block) {
            REQUIRE(*block == ph_heap_usable_size(block));
            *block = 0;
            release(block);
        }
        if (call % 4 == 0)
            ph_cache_close(ph_thread_cache);
    }
    workers_left--;
    return NULL;
}

ISOLATED_TEST(remote_frees_race_with_the_reuse_of_their_spans) {
    run_workers(swap_blocks, trim_and_count);
    release_everything();
    ph_heap_trim(0);
    assert_int_equal(count_heap().spans, 0);
}

static size_t arena_count(void) {
    size_t count = 0;
    for (const struct ph_arena *arena = ph_first_arena(space); arena; arena = arena->next)
        count++;
    return count;
}

static void *leave_a_block(void *unused) {
    release(allocate(2000));
    allocate(16);
    return unused;
}

static pthread_barrier_t step_barrier;
static int held_locks;

static void count_if_held(struct ph_lock *lock) {
    held_locks += atomic_load(&lock->state) != PH_UNLOCKED;
}

static void *allocate_in_a_new_class(void *arena) {
    release(allocate(16));
    pthread_barrier_wait(&step_barrier);
    atomic_store((_Atomic(struct ph_arena *) *)arena, ph_thread_cache->arena);
    pthread_barrier_wait(&step_barrier);
    return allocate(5000);
}

ISOLATED_TEST(a_thread_that_waits_for_the_space_leaves_its_arena_open_but_holds_up_a_pause) {
    _Atomic(struct ph_arena *) published = NULL;
    pthread_t thread;
    pthread_barrier_init(&step_barrier, NULL, 2);
    assert_int_equal(pthread_create(&thread, NULL, allocate_in_a_new_class, &published), 0);
    pthread_barrier_wait(&step_barrier);
    ph_lock(&space->lock);
    pthread_barrier_wait(&step_barrier);
    while (atomic_load(&space->lock.state) != PH_CONTENDED)
        sched_yield();

    struct ph_arena *arena = published;
    assert_true(ph_try_lock(&arena->lock));
    ph_unlock(&arena->lock);
    ph_visit_allocator_locks(count_if_held);
    assert_int_equal(held_locks, 2); /* the space's, and the arena's grow lock */

    ph_unlock(&space->lock);
    void *block;
    assert_int_equal(pthread_join(thread, &block), 0);
    assert_ptr_equal(record_of(block)->owner, arena);
    check_heap();
}

/* Another library's fork handler may do this. */
ISOLATED_TEST(a_thread_can_make_its_first_allocation_while_it_holds_every_lock) {
    ph_lock_allocator();
    void *block = allocate(16);
    ph_unlock_allocator();
    release(block);
    check_heap();
}

ISOLATED_TEST(short_threads_take_over_one_cache_and_its_spans) {
    on_own_thread(leave_a_block, NULL);
    const size_t arenas = arena_count();
    for (int thread = 0; thread < 300; thread++)
        on_own_thread(leave_a_block, NULL);
    assert_int_equal(arena_count(), arenas);
    const struct ph_counters counters = count_heap();
    assert_int_equal(counters.threads + counters.cached_blocks, 0);
    assert_in_range(counters.spans, 1, 2);
    check_heap();
}

ISOLATED_TEST(a_living_thread_takes_over_a_dead_ones_spans) {
    become_new_thread();
    on_own_thread(leave_a_block, NULL);
    const char *left = check_heap().blocks[0].address;
    assert_int_equal(run_of(allocate(16)), run_of(left));
    assert_ptr_equal(record_of(left)->owner, ph_thread_cache->arena);
    check_heap();
}

static void allocate_after_the_end(void *unused) {
    REQUIRE(!ph_is_attached());
    release_batch(allocate_batch(100, 100 * PH_KIB));
    leave_a_block(unused);
}

static void *set_key(void *key) {
    pthread_setspecific(*(pthread_key_t *)key, key);
    return leave_a_block(NULL);
}

ISOLATED_TEST(a_thread_may_use_the_heap_after_it_has_lost_its_cache) {
    /* glibc runs destructors in the order of their keys, and this makes the heap's. */
    become_new_thread();
    pthread_key_t key;
    assert_int_equal(pthread_key_create(&key, allocate_after_the_end), 0);
    on_own_thread(set_key, &key);
    assert_int_equal(count_heap().threads, 1);
    assert_int_equal(check_heap().count, 2);
}

/* ThreadSanitizer cannot follow the child of a process that has threads. */
#ifndef __SANITIZE_THREAD__

/* Other threads may have left a block or a run half taken, so the totals need not add up. */
static void use_inherited_heap(void *seed) {
    struct model model = {
        .choices.seed = *(uint64_t *)seed, .budget = 4 * PH_MIB, .largest = PH_MIB};
    for (size_t index = 0; index < EXCHANGES; index++) {
        model_give(&exchanges[index].model, &model, SIZE_MAX);
        pthread_mutex_unlock(&exchanges[index].lock);
    }
    on_own_thread(work_a_while, &model);
    ph_heap_trim(0);
    work_a_while(&model);
    model_free(&model, 0, model.count, 1);
    assert_int_equal(count_heap().threads, 1);
}

static void fork_a_child(void) {
    static uint64_t children;
    children++;
    for (size_t index = 0; index < EXCHANGES; index++)
        pthread_mutex_lock(&exchanges[index].lock);
    const pid_t child = start_child(use_inherited_heap, &children);
    for (size_t index = 0; index < EXCHANGES; index++)
        pthread_mutex_unlock(&exchanges[index].lock);
    assert_true(child_passes(child));
}

ISOLATED_TEST(a_child_can_use_the_heap_whatever_other_threads_were_doing) {
    ph_heap_guard_fork();
    stress(PH_MIB, fork_a_child);
}

static pthread_barrier_t barrier;

static void *work_and_sleep(void *model) {
    for (int step = 0; step < STEPS_PER_THREAD; step++)
        model_step(model);
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    return NULL;
}

static void *leave_nothing(void *unused) {
    release(allocate(16));
    return unused;
}

static void take_over_from_sleeper(void *model) {
    model_check(model);
    const size_t arenas = arena_count();
    on_own_thread(leave_nothing, NULL);
    assert_int_equal(arena_count(), arenas);
    assert_int_equal(count_heap().cached_blocks, 0);
    model_finish(model);
}

ISOLATED_TEST(a_child_inherits_a_sleeping_threads_heap_whole_and_reuses_its_cache) {
    struct model model = {.budget = 8 * PH_MIB, .largest = PH_MIB};
    pthread_t sleeper;
    ph_heap_guard_fork();
    pthread_barrier_init(&barrier, NULL, 2);
    assert_int_equal(pthread_create(&sleeper, NULL, work_and_sleep, &model), 0);
    pthread_barrier_wait(&barrier);
    assert_true(passes_in_child(take_over_from_sleeper, &model));
    pthread_barrier_wait(&barrier);
    assert_int_equal(pthread_join(sleeper, NULL), 0);
    model_finish(&model);
}

#endif

#ifndef __SANITIZE_THREAD__ /* whose own record of the thread is gone by the last round */
static pthread_key_t lingering_key;

/* Frees the rest in the last round of destructors, after which the heap's cannot run. */
static void free_rest_last(void *batch) {
    static _Thread_local int rounds;
    if (++rounds < PTHREAD_DESTRUCTOR_ITERATIONS)
        pthread_setspecific(lingering_key, batch);
    else
        release_batch(*(struct batch *)batch);
}

static void *free_one_then_linger(void *argument) {
    struct batch *batch = argument;
    release(batch->blocks[--batch->count]);
    pthread_setspecific(lingering_key, batch);
    return NULL;
}

ISOLATED_TEST(frees_after_a_thread_s_last_destructor_do_not_strand_a_cache) {
    struct batch batch = allocate_batch(64, 64 * PH_KIB);
    assert_int_equal(pthread_key_create(&lingering_key, free_rest_last), 0);
    on_own_thread(free_one_then_linger, &batch);
    assert_int_equal(count_heap().threads, 1);
    assert_int_equal(check_heap().count, 0);
}
#endif
