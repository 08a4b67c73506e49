#include "lib/heap/space/run.h"
#include "tests/heap/support/calls.h"
#include "tests/heap/support/isolate.h"

/* Takes exactly this shape, as a large block with no pages. */
static ph_slice take_shape(struct ph_shape shape) {
    ph_thread_attach(); /* which gives the space its backing */
    const ph_slice first =
        ph_run_take(space, &(struct ph_run_request){.shape = shape, .tag = PH_TAG_LARGE}).first;
    assert_int_not_equal(first, 0);
    assert_int_equal(ph_run_length(space, first), shape.length);
    ph_run_info(space, first)->needed_slices = shape.length;
    check_heap();
    return first;
}

static ph_slice take(ph_slice length) {
    return take_shape((struct ph_shape){.length = length});
}

static void give(ph_slice first) {
    assert_true(ph_run_free(space, first, PH_TAG_LARGE, 0, PH_TAG_RESIDENT));
    check_heap();
}

static ph_slice find(ph_slice length) {
    const struct ph_shape shape = {.length = length};
    ph_slice extent;
    WITH_ALLOCATOR_LOCKS(extent = ph_extent_find(space, PH_TAG_RESIDENT, shape));
    return extent;
}

ISOLATED_TEST(neighbours_coalesce_in_whatever_order_they_are_freed) {
    static const int orders[][3] = {{0, 1, 2}, {0, 2, 1}, {1, 0, 2},
                                    {1, 2, 0}, {2, 0, 1}, {2, 1, 0}};
    for (size_t order = 0; order < COUNT(orders); order++) {
        ph_slice runs[3];
        for (ph_slice index = 0; index < 3; index++)
            runs[index] = take(index + 1);
        for (size_t index = 0; index < 3; index++)
            give(runs[orders[order][index]]);
        assert_int_equal(ph_extent_longest(space, PH_TAG_RESIDENT), runs[0]);
        assert_int_equal(ph_run_length(space, runs[0]), 6);
    }
}

ISOLATED_TEST(the_shortest_extent_that_fits_is_found_and_of_equals_the_newest) {
    static const ph_slice lengths[] = {20, 3, 7, 3, 1};
    ph_slice runs[COUNT(lengths)];
    for (size_t index = 0; index < COUNT(lengths); index++) {
        runs[index] = take(lengths[index]);
        take(1);
    }
    for (size_t index = 0; index < COUNT(lengths); index++)
        give(runs[index]);

    assert_int_equal(find(1), runs[4]);
    assert_int_equal(find(2), runs[3]);
    assert_int_equal(find(4), runs[2]);
    assert_int_equal(find(20), runs[0]);
    assert_int_equal(find(21), 0);
    assert_int_equal(ph_extent_longest(space, PH_TAG_RESIDENT), runs[0]);
    assert_int_equal(ph_pool(space, PH_TAG_RESIDENT)->by_age.first, runs[0]);
}

ISOLATED_TEST(an_extent_of_any_length_is_found_for_just_that_length) {
    for (ph_slice length = 1; length < 600; length += 1 + length / 16) {
        const ph_slice first = take(length);
        give(first);
        assert_int_equal(find(length), first);
        assert_int_equal(find(length + 1), 0);
        ph_heap_trim(0);
    }
}

ISOLATED_TEST(a_run_starts_at_its_phase_and_the_slices_before_it_stay_free) {
    size_t taken = 0;
    for (ph_slice alignment = 1; alignment <= 64; alignment *= 2) {
        for (ph_slice phase = 0; phase < alignment; phase += 5) {
            const ph_slice first = take_shape((struct ph_shape){3, alignment, phase});
            assert_int_equal((uintptr_t)ph_slice_address(space, first) / PH_SLICE_SIZE % alignment,
                             phase);
            assert_int_equal(space->taken_slices, taken += 3);
        }
    }
}

ISOLATED_TEST(resident_memory_is_used_first_even_if_it_is_too_short) {
    const ph_slice first = take(4);
    give(first);
    const struct ph_run_request request = {.shape.length = 6, .tag = PH_TAG_LARGE};
    const struct ph_grant grant = ph_run_take(space, &request);
    assert_int_equal(grant.first, first);
    assert_int_equal(grant.fresh_from, first + 4);
    assert_int_equal(grant.fresh_to, first + 6);
}

ISOLATED_TEST(a_run_cannot_be_given_back_twice) {
    const ph_slice first = take(2);
    give(first);
    assert_false(ph_run_free(space, first, PH_TAG_LARGE, 0, PH_TAG_RESIDENT));
    check_heap();
}

ISOLATED_TEST(a_span_takes_the_lowest_gap_and_leaves_a_large_block_s_memory_whole) {
    void *low = allocate(PH_MIB);
    const ph_slice gap = run_of(low);
    allocate(1024 * PH_MIB); /* so that the search crosses entries of both levels */
    void *high = allocate_dirty(4 * PH_MIB);
    release(low);
    ph_heap_trim(0);
    release(high);

    assert_int_equal(run_of(allocate(100)), gap);
    assert_ptr_equal(allocate(4 * PH_MIB), high);
    check_heap();
}
