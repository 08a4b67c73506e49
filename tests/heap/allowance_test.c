#include "lib/heap/span/span_lists.h"
#include "policies/heap/allowance.h"
#include "tests/heap/support/calls.h"
#include "tests/heap/support/isolate.h"
#include "tests/heap/support/model.h"

#define SIZE PH_MIB

/* Takes and frees a large block until its run stays with the thread. Returns where it was. */
static char *leave_a_cached_run(size_t size) {
    for (size_t round = 0; round < 4 * size / PH_KIB; round++) {
        char *block = allocate(size);
        release(block);
        if (ph_tag_at(space, block) == PH_TAG_LARGE)
            return block;
    }
    fail_msg("no run was cached");
    return NULL;
}

ISOLATED_TEST(an_allowance_decays_to_nothing_and_all_together_are_bounded) {
    assert_int_equal(ph_allowance_decayed(PH_MIB, PH_MILLISECOND), PH_MIB);
    assert_in_range(ph_allowance_decayed(PH_MIB, PH_SECOND), PH_MIB / 4, PH_MIB * 3 / 4);
    assert_int_equal(ph_allowance_decayed(PH_MIB, 3 * PH_SECOND), 0);

    assert_in_range(ph_allowance_raised(PH_MIB, 0, 4 * PH_MIB), PH_MIB + 1, 2 * PH_MIB);
    assert_int_equal(ph_allowance_raised(PH_MIB, 3 * PH_MIB, 4 * PH_MIB), PH_MIB);
    assert_int_equal(ph_allowance_raised(PH_MIB, 4 * PH_MIB, 4 * PH_MIB), 0);
}

ISOLATED_TEST(a_thread_that_seldom_frees_a_large_block_caches_no_run) {
    for (int round = 0; round < 5000; round++) {
        char *block = allocate(SIZE);
        release(block);
        assert_int_not_equal(ph_tag_at(space, block), PH_TAG_LARGE);
        kernel.now += 10 * PH_MILLISECOND;
    }
}

ISOLATED_TEST(a_cached_run_is_no_block_and_serves_without_the_space) {
    const char *old = leave_a_cached_run(SIZE);
    assert_int_equal(check_heap().count, 0);
    const struct ph_counters counters = count_heap();
    assert_int_equal(counters.large_blocks + counters.allocated_bytes, 0);
    assert_true(counters.retained_bytes >= SIZE);
    size_t usable;
    enum ph_kind kind;
    assert_null(ph_heap_find(old, &usable, &kind));

    space->lock.state = PH_LOCKED; /* as if by another thread */
    char *block = allocate(SIZE - PH_SLICE_SIZE);
    assert_ptr_equal(block, old);
    release(block);
    space->lock.state = PH_UNLOCKED;
    check_heap();
}

ISOLATED_TEST(a_cached_run_is_zeroed_and_aligned_as_asked) {
    leave_a_cached_run(SIZE);
    release(allocate_dirty(SIZE));
    char *block = ph_heap_allocate_zeroed(SIZE);
    assert_true(reads_as_zero(block, SIZE));
    release(block);
    char *aligned = ph_heap_allocate_aligned(SIZE, PH_SLICE_SIZE);
    assert_int_equal(run_of(aligned), run_of(block));
    assert_int_equal((uintptr_t)aligned % PH_SLICE_SIZE, 0);
    check_heap();
}

ISOLATED_TEST(a_cached_run_serves_any_alignment_that_it_happens_to_have) {
    const uintptr_t cached = (uintptr_t)ph_slice_address(space, run_of(leave_a_cached_run(SIZE)));
    const size_t alignment = ph_min(cached & -cached, PH_CHUNK_SIZE);
    if (alignment < PH_CHUNK_SIZE)
        assert_int_equal((uintptr_t)ph_heap_allocate_aligned(SIZE, 2 * alignment) % (2 * alignment),
                         0);
    assert_int_equal(ph_heap_allocate_aligned(SIZE, alignment), cached);
    check_heap();
}

ISOLATED_TEST(freeing_a_cached_run_again_is_caught) {
    assert_aborts(release, leave_a_cached_run(SIZE), "free");
}

ISOLATED_TEST(a_block_grows_in_place_over_a_cached_run) {
    char *block = allocate(SIZE);
    assert_int_equal(run_of(leave_a_cached_run(SIZE)),
                     run_of(block) + ph_run_length(space, run_of(block)));
    assert_ptr_equal(ph_heap_reallocate(block, SIZE * 3 / 2), block);
    check_heap();
}

ISOLATED_TEST(other_threads_take_a_cached_run_only_once_its_owner_has_slept) {
    const char *cached = leave_a_cached_run(2 * SIZE);
    become_new_thread();
    allocate(8 * SIZE);
    assert_int_equal(record_of(cached)->state, PH_SPAN_EMPTY);
    kernel.now += 3 * PH_SECOND;
    assert_ptr_equal(allocate(2 * SIZE), cached);
    assert_int_equal(space->allowances, 0);
    check_heap();
}

ISOLATED_TEST(trimming_gives_up_cached_runs) {
    const char *cached = leave_a_cached_run(SIZE);
    ph_heap_trim(0);
    assert_int_equal(ph_tag_at(space, cached), PH_TAG_RELEASED);
    check_heap();
}

ISOLATED_TEST(the_model_holds_among_cached_runs) {
    struct model model = {.budget = 32 * PH_MIB, .largest = 4 * PH_MIB, .favours_large = true};
    size_t checks_with_cached_runs = 0;
    release(allocate(SIZE));
    struct ph_arena *arena = ph_thread_cache->arena;
    for (int round = 0; round < 40; round++) {
        WITH_ALLOCATOR_LOCKS(ph_arena_set_allowance(arena, choose(&model.choices, 16 * PH_MIB)));
        for (int step = 0; step < 25; step++)
            model_step(&model);
        checks_with_cached_runs += arena->cached_runs.first != 0;
        model_check(&model);
    }
    assert_in_range(checks_with_cached_runs, 10, 40);
    model_finish(&model);
}
