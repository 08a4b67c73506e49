#include "policies/heap/density.h"
#include "policies/heap/page_cost.h"
#include "tests/heap/support/isolate.h"

#define BLOCK PH_MIB
#define LARGE_HEAP (1024 * PH_MIB)

static struct ph_density density;

/* How many blocks are trusted before the credit is gone. */
static size_t use_up(size_t block_size) {
    size_t blocks = 0;
    while (ph_density_trust(&density, block_size, block_size))
        blocks++;
    return blocks;
}

ISOLATED_TEST(nothing_is_trusted_before_a_verdict) {
    for (size_t size = 1; size; size *= 2) {
        assert_int_equal(use_up(size), 0);
        assert_true(ph_density_runs_low(&density, size));
    }
    assert_false(ph_density_fills_chunks(&density, LARGE_HEAP));
}

ISOLATED_TEST(a_dense_verdict_covers_any_one_block_of_its_order) {
    for (size_t size = 4 * PH_KIB; size <= (size_t)1 << 44; size *= 2) {
        density = (struct ph_density){0};
        ph_density_note_verdict(&density, size, true);
        assert_false(ph_density_runs_low(&density, size));
        assert_true(use_up(2 * size - 1) >= 1);
        assert_true(ph_density_runs_low(&density, size));
    }
}

ISOLATED_TEST(credit_grows_with_a_streak_up_to_a_bound) {
    size_t credits[40];
    for (size_t verdict = 0; verdict < COUNT(credits); verdict++) {
        ph_density_note_verdict(&density, BLOCK, true);
        credits[verdict] = use_up(BLOCK);
    }
    assert_int_equal(credits[1], 2 * credits[0]);
    assert_int_equal(credits[COUNT(credits) - 1], credits[COUNT(credits) / 2]);

    ph_density_note_verdict(&density, BLOCK, true);
    ph_density_note_verdict(&density, BLOCK, false);
    assert_int_equal(use_up(BLOCK), 0);
    ph_density_note_verdict(&density, BLOCK, true);
    assert_int_equal(use_up(BLOCK), credits[0]);
}

static size_t blocks_until_a_look(bool dense) {
    ph_density_note_verdict(&density, BLOCK, dense);
    size_t blocks = 1;
    while (!ph_density_wants_probe(&density, BLOCK, BLOCK))
        blocks++;
    return blocks;
}

ISOLATED_TEST(sparse_verdicts_space_the_looks_out_up_to_a_bound) {
    assert_int_equal(blocks_until_a_look(false), 1);
    for (int verdict = 0; verdict < 300; verdict++)
        assert_in_range(blocks_until_a_look(false), verdict < 4 ? 1 : 8, 32);
    assert_int_equal(blocks_until_a_look(true), 1);
    assert_int_equal(blocks_until_a_look(false), 1);
}

ISOLATED_TEST(a_verdict_speaks_only_for_near_orders_that_have_none) {
    ph_density_note_verdict(&density, BLOCK / 2, false);
    ph_density_note_verdict(&density, BLOCK, true);
    assert_true(use_up(2 * BLOCK) >= 1);
    assert_int_equal(use_up(BLOCK / 2), 0);
    assert_int_equal(use_up(1024 * BLOCK), 0);
}

ISOLATED_TEST(verdicts_on_the_least_and_greatest_sizes_stay_in_the_table) {
    ph_density_note_verdict(&density, 1, true);
    ph_density_note_verdict(&density, SIZE_MAX, true);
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
