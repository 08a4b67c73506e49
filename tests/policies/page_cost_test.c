#include "policies/heap/page_cost.h"
#include "tests/heap/support/isolate.h"

#define SMALL_TIME PH_MILLISECOND

enum { CHUNKS = 600 };

static struct ph_page_cost cost;

/* Grows a chunk at a time. Returns how many were huge. */
static size_t grow(size_t chunks, uint64_t huge_time, uint64_t small_time) {
    size_t huge = 0;
    for (size_t chunk = 0; chunk < chunks; chunk++) {
        if (ph_page_cost_choose_huge(&cost, 1, 0)) {
            ph_page_cost_note_huge(&cost, huge_time, 0);
            huge++;
        } else {
            ph_page_cost_note_small(&cost, small_time, PH_CHUNK_SIZE);
        }
    }
    return huge;
}

ISOLATED_TEST(huge_pages_are_tried_first_and_kept_while_far_cheaper) {
    assert_int_equal(grow(CHUNKS, SMALL_TIME / 10, SMALL_TIME), CHUNKS);
}

ISOLATED_TEST(dear_huge_pages_are_only_tried_now_and_then) {
    assert_in_range(grow(CHUNKS, 5 * SMALL_TIME, SMALL_TIME), 2, CHUNKS / 25);
    assert_false(ph_page_cost_favours_huge(&cost));
}

ISOLATED_TEST(a_modest_heap_pays_for_one_dear_huge_page_but_looks_again_after_cheap_ones) {
    assert_int_equal(grow(16, 5 * SMALL_TIME, SMALL_TIME), 1);
    grow(16, SMALL_TIME / 10, SMALL_TIME);
    assert_int_equal(grow(8, 5 * SMALL_TIME, SMALL_TIME), 2);
}

ISOLATED_TEST(the_end_of_a_dear_streak_is_soon_seen) {
    grow(CHUNKS, 5 * SMALL_TIME, SMALL_TIME);
    assert_in_range(grow(CHUNKS, SMALL_TIME / 10, SMALL_TIME), CHUNKS * 9 / 10, CHUNKS);
}

ISOLATED_TEST(a_kernel_that_gives_small_pages_for_huge_ones_is_seldom_asked) {
    const uint64_t refused = ph_page_cost_of_huge(&cost, SMALL_TIME / 500, SMALL_TIME);
    assert_in_range(grow(CHUNKS, refused, SMALL_TIME), 2, CHUNKS / 25);
    assert_int_equal(ph_page_cost_of_huge(&cost, SMALL_TIME, 1), SMALL_TIME + 1);
}

ISOLATED_TEST(small_pages_get_another_look_when_it_is_close) {
    assert_in_range(grow(CHUNKS, SMALL_TIME * 3 / 4, SMALL_TIME), CHUNKS / 2, CHUNKS - 1);
    for (int request = 0; request < CHUNKS; request++)
        assert_true(ph_page_cost_choose_huge(&cost, 100, 0));
    grow(CHUNKS, SMALL_TIME * 3 / 4, SMALL_TIME / 10);
    assert_false(ph_page_cost_favours_huge(&cost));
}

ISOLATED_TEST(small_pages_are_costed_by_the_chunk_and_one_preemption_does_not_swamp_them) {
    for (int sample = 0; sample < CHUNKS; sample++)
        ph_page_cost_note_small(&cost, SMALL_TIME / 32, PH_CHUNK_SIZE / 32);
    assert_in_range(cost.small, SMALL_TIME * 99 / 100, SMALL_TIME);
    ph_page_cost_note_small(&cost, PH_SECOND, PH_CHUNK_SIZE / 32);
    assert_in_range(cost.small, SMALL_TIME, 2 * SMALL_TIME);
}

ISOLATED_TEST(a_heap_that_grows_slowly_takes_huge_pages_even_when_they_are_dear) {
    for (uint64_t now = 0; now < 100 * PH_SECOND; now += PH_SECOND) {
        assert_true(ph_page_cost_choose_huge(&cost, 1, now));
        ph_page_cost_note_huge(&cost, 3 * PH_MILLISECOND, now);
        assert_false(ph_page_cost_favours_huge(&cost));
    }
    assert_false(ph_page_cost_choose_huge(&cost, 1, cost.huge_at + PH_MILLISECOND));
}

ISOLATED_TEST(it_seldom_does_if_each_would_stall_the_program_for_too_long) {
    cost.longest_stall = PH_MILLISECOND;
    size_t taken = 0;
    for (uint64_t now = 0; now < 100 * PH_SECOND; now += PH_SECOND) {
        if (ph_page_cost_choose_huge(&cost, 1, now)) {
            ph_page_cost_note_huge(&cost, 3 * PH_MILLISECOND, now);
            taken++;
        }
    }
    assert_in_range(taken, 2, 5);
}
