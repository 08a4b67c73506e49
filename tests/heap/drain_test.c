/* Drains, with one real thread that acts as several. drain_race_test.c has real ones. */
#include "lib/heap/thread/cached_blocks.h"
#include "lib/heap/upkeep.h"
#include "tests/heap/support/calls.h"
#include "tests/heap/support/isolate.h"

enum { SIZE = 64, CACHED = 10 };

/* Returns the cache of a thread that has freed all that it allocated, and becomes another thread.
 */
static struct ph_cache *leave_sleeper(size_t size, size_t blocks) {
    struct ph_cache *sleeper = become_new_thread();
    for (size_t round = 0; round < 4 + size / PH_BYTES_PER_MISS / blocks; round++)
        release_batch(allocate_batch(size, blocks * size));
    become_new_thread();
    return sleeper;
}

static void let_steps_pass(int steps) {
    while (steps--) {
        kernel.now += PH_RETAIN_DECAY_STEP;
        ph_upkeep(space);
    }
}

ISOLATED_TEST(a_trim_empties_the_caches_of_sleeping_threads) {
    for (size_t size = 16; size <= PH_CLASS_MAX_SIZE; size *= 4)
        leave_sleeper(size, CACHED);
    assert_true(count_heap().cached_bytes > PH_MIB);
    ph_heap_trim(0);
    assert_int_equal(count_heap().cached_bytes, 0);
    assert_int_equal(heap_resident_bytes(), 0);
    assert_int_equal(check_heap().count, 0);
}

ISOLATED_TEST(another_threads_work_empties_them_and_gets_their_depth) {
    const size_t size = 16 * PH_KIB, blocks = 400;
    leave_sleeper(size, blocks);
    assert_in_range(count_heap().cached_blocks, blocks / 2, 2 * blocks);
    let_steps_pass(2);
    assert_int_equal(count_heap().cached_blocks, 0);
    assert_int_equal(count_heap().drains, 1);
    leave_sleeper(size, blocks);
    assert_in_range(count_heap().cached_blocks, blocks / 2, 2 * blocks);
    check_heap();
}

ISOLATED_TEST(all_caches_together_hold_a_bounded_amount) {
    enum { THREADS = 40 };
    for (int thread = 0; thread < THREADS; thread++)
        leave_sleeper(16 * PH_KIB, 200);
    assert_in_range(count_heap().cached_bytes, 4 * PH_MIB,
                    PH_RETAIN_WHILE_BUSY + THREADS * PH_OWN_CACHE_BYTES);
    check_heap();
}

ISOLATED_TEST(a_running_thread_is_not_drained_but_closes_its_cache_after_a_trim) {
    struct ph_cache *runner = leave_sleeper(SIZE, CACHED);
    kernel.threads_are_running = true;
    let_steps_pass(4);
    ph_heap_trim(0);
    assert_int_equal(count_heap().drains, 0);
    assert_true(count_heap().cached_blocks >= CACHED);
    become_thread(runner);
    const void *block = allocate(SIZE);
    assert_int_equal(runner->state[ph_class_of(SIZE)].room, ph_depth_initial(SIZE));
    assert_ptr_equal(check_heap().blocks[0].address, block);
}

ISOLATED_TEST(a_thread_that_answers_keeps_its_blocks) {
    become_thread(leave_sleeper(SIZE, CACHED));
    for (int step = 0; step < 10; step++) {
        let_steps_pass(1);
        assert_null(ph_heap_allocate_cached(SIZE));
        release(allocate(SIZE));
    }
    assert_int_equal(count_heap().drains, 0);
    assert_true(count_heap().cached_blocks >= CACHED);
}

ISOLATED_TEST(a_drained_thread_may_free_the_blocks_that_its_bin_still_names) {
    struct ph_cache *sleeper = leave_sleeper(SIZE, CACHED);
    char *const newest = ph_cache_newest(sleeper, ph_class_of(SIZE));
    char *const second = *sleeper->bins.top[ph_class_of(SIZE)];
    ph_heap_trim(0);
    const struct batch batch = allocate_batch(SIZE, PH_SLICE_SIZE);
    assert_int_equal(check_heap().count, batch.count);

    become_thread(sleeper);
    release(newest);
    release(second);
    assert_int_equal(check_heap().count, batch.count - 2);
    assert_aborts(release, newest, "free");
    allocate(SIZE);
    assert_int_equal(ph_cache_use(sleeper), PH_CACHE_OPEN);
    assert_int_equal(check_heap().count, batch.count - 1);
}

static void free_after_a_drain(void) {
    become_thread(leave_sleeper(SIZE, 1000));
    struct ph_cache *sleeper = ph_thread_cache;
    const struct batch batch = allocate_batch(SIZE, 500 * (size_t)SIZE);
    become_new_thread();
    ph_heap_trim(0);
    assert_int_equal(ph_cache_use(sleeper), PH_CACHE_DRAINED);
    become_thread(sleeper);
    release_batch(batch);
    become_new_thread();
    ph_heap_trim(0);
    assert_int_equal(count_heap().cached_blocks, 0);
    assert_int_equal(heap_resident_bytes(), 0);
}

ISOLATED_TEST(blocks_that_a_drained_thread_goes_on_to_free_are_drained_too) {
    free_after_a_drain();
}

ISOLATED_TEST(so_are_those_of_a_strict_space) {
    start_strict_checks();
    free_after_a_drain();
}

ISOLATED_TEST(a_pause_within_an_undone_pop_sees_the_block_that_a_drain_left) {
    const size_t tag = ph_class_of(SIZE);
    struct ph_cache *sleeper = leave_sleeper(SIZE, CACHED);
    void **newest = &sleeper->bins.newest[PH_LENIENT][tag];
    void *const left = *newest;
    /* The drain reads the top before the pop, and the newest block after it. */
    *newest = *sleeper->bins.top[tag];
    ph_heap_trim(0);
    sleeper->bins.top[tag]--;
    *newest = left;
    assert_ptr_equal(
        ph_block_in_transit((struct ph_cached_bin){.cache = sleeper, .size_class = tag}), left);
}

ISOLATED_TEST(freeing_a_drained_block_again_is_caught) {
    struct ph_cache *sleeper = leave_sleeper(SIZE, CACHED);
    become_thread(sleeper);
    allocate(SIZE); /* keeps the span */
    become_new_thread();
    ph_heap_trim(0);
    become_thread(sleeper);
    assert_aborts(release, ph_cache_newest(sleeper, ph_class_of(SIZE)), "free");
}

/* The stores of a push, or of a pop that finds a request and is undone. */
struct store {
    void **newest, *block;
    ptrdiff_t move;
};

static size_t list_stores(struct ph_bins *bins, size_t tag, void *pushed, struct store *stores) {
    void **newest = &bins->newest[PH_LENIENT][tag];
    if (pushed) {
        stores[0] = (struct store){bins->top[tag] + 1, *newest, 0};
        stores[1] = (struct store){newest, pushed, 0};
        stores[2] = (struct store){.move = 1};
        return 3;
    }
    stores[0] = (struct store){.move = -1};
    stores[1] = (struct store){newest, *bins->top[tag], 0};
    stores[2] = (struct store){newest, *newest, 0};
    stores[3] = (struct store){.move = 1};
    return *newest ? 4 : 0;
}

static void drain_after_stores(bool pushes, size_t cached, size_t stores_before) {
    const size_t tag = ph_class_of(SIZE);
    struct ph_cache *sleeper = become_new_thread();
    void *held = allocate(SIZE);
    while (ph_cache_count(sleeper, tag) > cached)
        allocate(SIZE);
    const size_t live = check_heap().count;
    struct store stores[4];
    const size_t count = list_stores(&sleeper->bins, tag, pushes ? held : NULL, stores);
    become_new_thread();
    for (size_t index = 0; index <= count; index++) {
        if (index == ph_min(stores_before, count))
            ph_heap_trim(0);
        if (index < count && stores[index].newest)
            *stores[index].newest = stores[index].block;
        sleeper->bins.top[tag] += index < count ? stores[index].move : 0;
    }
    assert_int_equal(ph_cache_use(sleeper), PH_CACHE_DRAINED);
    assert_int_equal(check_heap().count, live - pushes);
    ph_cache_close(sleeper);
    assert_int_equal(check_heap().count, live - pushes);
}

ISOLATED_TEST(a_drain_at_any_point_of_a_push_or_pop_loses_no_block_and_frees_none_twice) {
    for (size_t cached = 0; cached <= 3; cached++) {
        for (size_t stores = 0; stores <= 4; stores++) {
            drain_after_stores(true, cached, stores);
            drain_after_stores(false, cached, stores);
        }
    }
}

ISOLATED_TEST(at_the_limit_a_block_in_a_sleeping_threads_cache_serves_another) {
    ph_options.limit = 4 * PH_MIB;
    become_new_thread();
    void *first = allocate(SIZE);
    while (try_allocate(SIZE)) {
    }
    release(first);
    assert_int_equal(count_heap().cached_blocks, 1);
    become_new_thread();
    assert_ptr_equal(try_allocate(SIZE), first);
}

ISOLATED_TEST(an_estimate_matches_the_count_among_few_threads) {
    for (size_t size = 16; size <= PH_CLASS_MAX_SIZE; size *= 4) {
        leave_sleeper(size, CACHED);
        allocate(size);
        if (size == 256)
            ph_heap_trim(0);
    }
    struct ph_counters estimate;
    ph_heap_estimate(&estimate);
    assert_int_equal(estimate.allocated_bytes, count_heap().allocated_bytes);
    assert_int_equal(estimate.cached_bytes, count_heap().cached_bytes);
}
