#include "policies/heap/density.h"
#include "policies/heap/page_cost.h"
#include "tests/heap/support/isolate.h"

#define BLOCK PH_MIB
#define LARGE_HEAP (1024 * PH_MIB)

static struct ph_density density;

static void note(enum ph_finding finding, size_t block_size, size_t huge_bytes) {
    ph_density_note_probe(
        &density,
        (struct ph_probe_result){finding, block_size, ph_max(block_size, huge_bytes), huge_bytes});
}

static bool is_dense(size_t block_size) {
    return ph_density_predicts_dense(&density, block_size);
}

/* How many blocks must be found so before the next is predicted to be dense. */
static size_t blocks_until_dense(enum ph_finding finding) {
    size_t blocks = 0;
    for (; !is_dense(BLOCK); blocks++)
        note(finding, BLOCK, 0);
    return blocks;
}

ISOLATED_TEST(only_blocks_up_to_a_page_are_dense_before_a_result) {
    for (size_t size = 1; size; size *= 2)
        assert_int_equal(is_dense(size), size <= 4 * PH_KIB);
    assert_false(ph_density_fills_chunks(&density, LARGE_HEAP));
    note(PH_FOUND_BLANK, 64, PH_CHUNK_SIZE);
    assert_false(is_dense(4 * PH_KIB));
}

ISOLATED_TEST(the_last_result_is_the_prediction) {
    assert_int_equal(blocks_until_dense(PH_FOUND_WRITTEN), 1);
    note(PH_FOUND_BLANK, BLOCK, 0);
    assert_int_equal(blocks_until_dense(PH_FOUND_ZEROED), 1);
}

ISOLATED_TEST(wasted_huge_pages_must_be_made_up_for_four_times) {
    note(PH_FOUND_BLANK, BLOCK, 2 * BLOCK);
    note(PH_FOUND_BLANK, BLOCK, 4 * BLOCK);
    assert_int_equal(blocks_until_dense(PH_FOUND_WRITTEN), 24);
}

ISOLATED_TEST(huge_pages_that_may_hold_written_zeroes_are_judged_by_the_next_small_ones) {
    const struct ph_probe_result blank = {PH_FOUND_BLANK, BLOCK, 8 * BLOCK, 8 * BLOCK};
    assert_true(ph_density_shows_sparse(&density, blank));
    note(PH_FOUND_ZEROED, BLOCK, 0);
    assert_false(ph_density_shows_sparse(&density, blank));
    ph_density_note_probe(&density, blank);
    assert_int_equal(blocks_until_dense(PH_FOUND_ZEROED), 1);

    ph_density_note_probe(&density, blank);
    note(PH_FOUND_BLANK, BLOCK, 0);
    assert_true(ph_density_shows_sparse(&density, blank));
    assert_int_equal(blocks_until_dense(PH_FOUND_ZEROED), 1 + 4 * 8);
}

static size_t bound_above_base(size_t other_bytes) {
    return ph_density_max_unconfirmed(&density, other_bytes) - PH_UNCONFIRMED_BASE;
}

ISOLATED_TEST(the_bound_grows_by_a_quarter_of_what_was_written_and_shrinks_by_any_waste) {
    assert_int_equal(bound_above_base(LARGE_HEAP), 0);
    note(PH_FOUND_WRITTEN, LARGE_HEAP, 0);
    assert_int_equal(bound_above_base(LARGE_HEAP), LARGE_HEAP / 4);
    note(PH_FOUND_BLANK, BLOCK, LARGE_HEAP / 8);
    assert_int_equal(bound_above_base(LARGE_HEAP), LARGE_HEAP / 8);
}

ISOLATED_TEST(dense_blocks_that_were_freed_may_be_replaced_but_do_not_add_up) {
    for (int round = 0; round < 10; round++) {
        note(PH_FOUND_WRITTEN, LARGE_HEAP, 0);
        ph_density_note_free(&density, LARGE_HEAP, 0);
    }
    assert_int_equal(bound_above_base(0), LARGE_HEAP / 4 + LARGE_HEAP);
    assert_int_equal(bound_above_base(LARGE_HEAP), LARGE_HEAP / 4);
}

ISOLATED_TEST(freeing_a_sparse_block_makes_no_room) {
    note(PH_FOUND_WRITTEN, LARGE_HEAP, 0);
    note(PH_FOUND_BLANK, 2 * LARGE_HEAP, 0);
    ph_density_note_free(&density, 2 * LARGE_HEAP, LARGE_HEAP);
    assert_int_equal(bound_above_base(LARGE_HEAP), LARGE_HEAP / 4);
}

static size_t blocks_until_a_probe(enum ph_finding finding) {
    note(finding, BLOCK, 0);
    size_t blocks = 1;
    while (!ph_density_wants_probe(&density, BLOCK, BLOCK))
        blocks++;
    return blocks;
}

ISOLATED_TEST(sparse_results_space_the_probes_out_up_to_a_bound) {
    assert_int_equal(blocks_until_a_probe(PH_FOUND_BLANK), 1);
    for (int result = 0; result < 300; result++)
        assert_in_range(blocks_until_a_probe(PH_FOUND_BLANK), result < 4 ? 1 : 8, 32);
    assert_int_equal(blocks_until_a_probe(PH_FOUND_WRITTEN), 1);
    assert_int_equal(blocks_until_a_probe(PH_FOUND_BLANK), 1);
}

ISOLATED_TEST(a_result_speaks_only_for_near_orders_that_have_none) {
    note(PH_FOUND_BLANK, BLOCK / 2, 0);
    note(PH_FOUND_WRITTEN, BLOCK, 0);
    note(PH_FOUND_WRITTEN, 4 * PH_KIB, 0);
    assert_true(is_dense(2 * BLOCK));
    assert_false(is_dense(BLOCK / 2));
    assert_false(is_dense(1024 * BLOCK));
    assert_false(is_dense(8 * PH_KIB));
}

ISOLATED_TEST(results_on_the_least_and_greatest_sizes_stay_in_the_table) {
    note(PH_FOUND_WRITTEN, 1, 0);
    note(PH_FOUND_WRITTEN, SIZE_MAX, 0);
    assert_int_equal(density.dense_lately, 0);
    assert_false(is_dense(BLOCK));
}

static void grow(bool dense) {
    for (int step = 0; step < 1000; step++)
        ph_density_note_growth(&density, 64 * PH_KIB, dense);
}

ISOLATED_TEST(only_steady_dense_growth_of_a_large_heap_fills_chunks) {
    ph_density_note_growth(&density, LARGE_HEAP, true);
    assert_false(ph_density_fills_chunks(&density, LARGE_HEAP));
    grow(true);
    assert_true(ph_density_fills_chunks(&density, LARGE_HEAP));
    assert_false(ph_density_fills_chunks(&density, PH_CHUNK_SIZE));
    ph_density_note_growth(&density, LARGE_HEAP, false);
    assert_true(ph_density_fills_chunks(&density, LARGE_HEAP));
    grow(false);
    assert_false(ph_density_fills_chunks(&density, LARGE_HEAP));
}
