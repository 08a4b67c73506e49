#include "policies/heap/density.h"
#include "policies/heap/page_cost.h"
#include "tests/heap/support/isolate.h"

#define BLOCK PH_MIB
#define LARGE_HEAP (1024 * PH_MIB)

static struct ph_density density;

/* How many blocks are trusted before the credit is gone. */
static size_t use_up(size_t block_size) {
    size_t blocks = 0;
    while (ph_density_spend_credit(&density, block_size, block_size))
        blocks++;
    return blocks;
}

ISOLATED_TEST(nothing_is_trusted_before_a_result) {
    for (size_t size = 1; size; size *= 2) {
        assert_int_equal(use_up(size), 0);
        assert_true(ph_density_runs_low(&density, size));
    }
    assert_false(ph_density_fills_chunks(&density, LARGE_HEAP));
}

ISOLATED_TEST(a_dense_result_covers_any_one_block_of_its_order) {
    for (size_t size = 4 * PH_KIB; size <= (size_t)1 << 44; size *= 2) {
        density = (struct ph_density){0};
        ph_density_note_probe(&density, size, true);
        assert_false(ph_density_runs_low(&density, size));
        assert_true(use_up(2 * size - 1) >= 1);
        assert_true(ph_density_runs_low(&density, size));
    }
}

ISOLATED_TEST(credit_does_not_pile_up_and_a_sparse_result_cancels_it) {
    ph_density_note_probe(&density, BLOCK, true);
    const size_t credit = use_up(BLOCK);
    for (int probe = 0; probe < 40; probe++)
        ph_density_note_probe(&density, BLOCK, true);
    assert_int_equal(use_up(BLOCK), credit);

    ph_density_note_probe(&density, BLOCK, true);
    ph_density_note_probe(&density, BLOCK, false);
    assert_int_equal(use_up(BLOCK), 0);
    ph_density_note_probe(&density, BLOCK, true);
    assert_int_equal(use_up(BLOCK), credit);
}

static size_t blocks_until_a_probe(bool dense) {
    ph_density_note_probe(&density, BLOCK, dense);
    size_t blocks = 1;
    while (!ph_density_wants_probe(&density, BLOCK, BLOCK))
        blocks++;
    return blocks;
}

ISOLATED_TEST(sparse_results_space_the_probes_out_up_to_a_bound) {
    assert_int_equal(blocks_until_a_probe(false), 1);
    for (int result = 0; result < 300; result++)
        assert_in_range(blocks_until_a_probe(false), result < 4 ? 1 : 8, 32);
    assert_int_equal(blocks_until_a_probe(true), 1);
    assert_int_equal(blocks_until_a_probe(false), 1);
}

ISOLATED_TEST(a_result_speaks_only_for_near_orders_that_have_none) {
    ph_density_note_probe(&density, BLOCK / 2, false);
    ph_density_note_probe(&density, BLOCK, true);
    assert_true(use_up(2 * BLOCK) >= 1);
    assert_int_equal(use_up(BLOCK / 2), 0);
    assert_int_equal(use_up(1024 * BLOCK), 0);
}

ISOLATED_TEST(results_on_the_least_and_greatest_sizes_stay_in_the_table) {
    ph_density_note_probe(&density, 1, true);
    ph_density_note_probe(&density, SIZE_MAX, true);
    assert_int_equal(density.dense_lately, 0);
    assert_int_equal(use_up(BLOCK), 0);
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
