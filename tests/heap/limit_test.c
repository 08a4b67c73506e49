#include "tests/heap/support/calls.h"
#include "tests/heap/support/isolate.h"
#include "tests/heap/support/model.h"

#define LIMIT (16 * PH_MIB)

static struct model model;

static void fill_up(size_t size) {
    while (model_allocate(&model, size, 0, model.count % 2))
        continue;
    model_check(&model);
}

ISOLATED_TEST(the_whole_limit_can_be_used_by_each_size_in_turn) {
    static const size_t sizes[] = {256, PH_MIB, 20000, 200 * PH_KIB, 1000};
    ph_options.limit = LIMIT;
    for (size_t index = 0; index < COUNT(sizes); index++) {
        fill_up(sizes[index]);
        assert_in_range(model.bytes, LIMIT * 7 / 8, LIMIT);
        assert_in_range(heap_resident_bytes(), 0, LIMIT);
        model_free(&model, 0, model.count, 1);
    }
    model_finish(&model);
}

ISOLATED_TEST(other_threads_idle_memory_is_taken_before_the_limit_is_met) {
    ph_options.limit = LIMIT;
    for (int thread = 0; thread < 20; thread++) {
        become_new_thread();
        release_batch(allocate_batch(PH_KIB, PH_MIB / 2));
        ph_cache_close(ph_thread_cache);
    }
    release(allocate(LIMIT - PH_MIB));
    check_heap();
}

/* Frees a block that the seeded choices pick, and returns whether it could be replaced. */
static bool replace_one(size_t size, struct ph_cache *freeing, struct ph_cache *allocating) {
    const size_t index = choose(&model.choices, model.count);
    become_thread(freeing);
    model_free(&model, index, index + 1, 1);
    ph_cache_close(freeing);
    become_thread(allocating);
    return model_allocate(&model, size, 0, false);
}

ISOLATED_TEST(at_the_limit_one_free_lets_one_request_succeed_in_any_thread) {
    static const size_t sizes[] = {200, 1000, 20000, 100000, PH_MIB};
    enum { THREADS = 12 };
    struct ph_cache *threads[THREADS];
    for (size_t index = 0; index < THREADS; index++)
        threads[index] = become_new_thread();
    ph_options.limit = LIMIT;
    for (size_t index = 0; index < COUNT(sizes); index++) {
        fill_up(sizes[index]);
        for (int round = 0; round < 200; round++) {
            assert_true(replace_one(sizes[index], threads[choose(&model.choices, THREADS)],
                                    threads[choose(&model.choices, THREADS)]));
            assert_false(model_allocate(&model, sizes[index], 0, false));
        }
        model_check(&model);
        model_free(&model, 0, model.count, 1);
        ph_cache_close(ph_thread_cache);
    }
    model_finish(&model);
}

ISOLATED_TEST(blocks_freed_before_the_limit_was_met_can_be_used_again) {
    enum { SIZE = 1024, PERIOD = 10 };
    const struct batch batch = allocate_batch(SIZE, LIMIT);
    for (size_t index = 0; index < batch.count; index += PERIOD)
        release(batch.blocks[index]);
    ph_options.limit = LIMIT;
    for (size_t index = 0; index < batch.count; index += PERIOD)
        assert_non_null(try_allocate(SIZE));
    assert_null(try_allocate(SIZE));
    assert_int_not_equal(space->ran_out_at, 0);
    release_everything();
    assert_int_equal(space->ran_out_at, 0);
}

ISOLATED_TEST(at_the_limit_a_borrowed_block_can_be_borrowed_again) {
    enum { SIZE = 4000, LARGER = 4500 };
    ph_options.limit = LIMIT;
    allocate(LARGER);
    void *borrowed = allocate(SIZE);
    assert_in_range(ph_heap_usable_size(borrowed), LARGER, 2 * SIZE);
    while (try_allocate(LARGER) || try_allocate(SIZE))
        continue;
    release(borrowed);
    assert_ptr_equal(try_allocate(SIZE), borrowed);
    check_heap();
}

ISOLATED_TEST(retained_memory_makes_way_under_the_limit) {
    ph_options.limit = LIMIT;
    void *first = allocate_dirty(LIMIT / 4);
    allocate_dirty(PH_MIB);
    release(first);
    allocate_dirty(LIMIT * 7 / 8);
    assert_in_range(heap_resident_bytes(), 0, LIMIT);
}

ISOLATED_TEST(at_the_limit_realloc_fails_to_grow_and_still_shrinks) {
    ph_options.limit = LIMIT;
    model_allocate(&model, PH_MIB, 0, false);
    model_allocate(&model, 4 * PH_KIB, 0, false);
    fill_up(PH_SLICE_SIZE);
    assert_false(model_resize(&model, 0, 2 * PH_MIB));
    assert_false(model_resize(&model, 1, 8 * PH_KIB));
    assert_true(model_resize(&model, 1, 16));
    assert_true(model_resize(&model, 0, 16));
    model_finish(&model);
}

ISOLATED_TEST(realloc_does_without_headroom_to_fit_the_limit) {
    ph_options.limit = LIMIT;
    model_allocate(&model, LIMIT * 7 / 16, 0, false);
    model_allocate(&model, PH_MIB, 0, false);
    assert_true(model_resize(&model, 0, LIMIT * 7 / 16 + 2 * PH_SLICE_SIZE));
    model_finish(&model);
}
