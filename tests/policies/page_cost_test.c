#include "policies/heap/page_cost.h"
#include "tests/heap/support/isolate.h"

#define SMALL_TIME PH_MILLISECOND

enum { CHUNKS = 600 };

static struct ph_page_cost cost;

/* Grows a chunk at a time, as lib/heap/space/prefault.c does. Returns how many were huge. */
static size_t grow(size_t chunks, uint64_t first_page_time, uint64_t rest_time,
                   uint64_t small_time) {
    size_t huge = 0;
    while (chunks--) {
        const bool is_trial = ph_page_cost_starts_trial(&cost, 1);
        if (is_trial)
            cost.small = small_time;
        if (is_trial || ph_page_cost_favours_huge(&cost)) {
            ph_page_cost_note_huge(&cost, first_page_time, rest_time);
            huge++;
        }
    }
    return huge;
}

ISOLATED_TEST(huge_pages_are_tried_first_and_kept_while_cheaper) {
    assert_int_equal(grow(CHUNKS, SMALL_TIME / 10, 0, SMALL_TIME), CHUNKS);
}

ISOLATED_TEST(expensive_huge_pages_are_only_tried_now_and_then) {
    assert_int_equal(grow(16, 5 * SMALL_TIME, 0, SMALL_TIME), 1);
    assert_in_range(grow(CHUNKS, 5 * SMALL_TIME, 0, SMALL_TIME), 2, CHUNKS / 25);
    assert_false(ph_page_cost_favours_huge(&cost));
}

ISOLATED_TEST(the_end_of_an_expensive_streak_is_soon_seen) {
    grow(CHUNKS, 5 * SMALL_TIME, 0, SMALL_TIME);
    assert_in_range(grow(CHUNKS, SMALL_TIME / 10, 0, SMALL_TIME), CHUNKS * 9 / 10, CHUNKS);
}

ISOLATED_TEST(a_kernel_that_gives_small_pages_for_huge_ones_is_seldom_asked) {
    assert_in_range(grow(CHUNKS, SMALL_TIME / 500, SMALL_TIME, SMALL_TIME), 2, CHUNKS / 25);
}

ISOLATED_TEST(a_wrong_time_for_small_pages_lasts_only_until_the_next_trial) {
    grow(1, 5 * SMALL_TIME, 0, PH_SECOND);
    grow(PH_CHUNKS_PER_TRIAL + 1, 5 * SMALL_TIME, 0, SMALL_TIME);
    assert_false(ph_page_cost_favours_huge(&cost));
}

ISOLATED_TEST(only_the_ratio_of_the_costs_matters) {
    for (uint64_t small = 100; small <= PH_SECOND; small *= 10) {
        cost = (struct ph_page_cost){0};
        assert_int_equal(grow(CHUNKS, small, 0, small), CHUNKS);
        assert_in_range(grow(CHUNKS, 2 * small, 0, small), 2, CHUNKS / 25);
    }
}

ISOLATED_TEST(a_clock_too_coarse_to_time_pages_leaves_huge_ones_on) {
    assert_int_equal(grow(CHUNKS, 0, 0, 0), CHUNKS);
}
