#include "policies/gc/cycle_plan.h"
#include "tests/heap/support/isolate.h"

#define HEADROOM (256 * PH_MIB)
#define MAJOR_WORK (100 * PH_MILLISECOND)

ISOLATED_TEST(a_major_cycle_comes_at_last_even_if_nothing_is_promoted) {
    assert_true(ph_minor_fits(0, 0, HEADROOM));
    assert_true(ph_minor_fits(PH_MAX_MINORS_IN_A_ROW - 1, 0, HEADROOM));
    assert_false(ph_minor_fits(PH_MAX_MINORS_IN_A_ROW, 0, HEADROOM));
}

ISOLATED_TEST(promotion_leaves_room_for_the_next_major_cycle) {
    assert_true(ph_minor_fits(0, HEADROOM / 8, HEADROOM));
    assert_false(ph_minor_fits(0, ph_soft_headroom(HEADROOM) / 2, HEADROOM));
}

ISOLATED_TEST(a_minor_cycle_pays_if_it_frees_more_for_its_cost) {
    const size_t room = ph_soft_headroom(HEADROOM);
    assert_true(ph_minor_paid(MAJOR_WORK / 10, room / 5, MAJOR_WORK, HEADROOM));
    assert_false(ph_minor_paid(MAJOR_WORK / 10, room / 20, MAJOR_WORK, HEADROOM));
    assert_false(ph_minor_paid(0, 0, MAJOR_WORK, HEADROOM));
    assert_false(ph_minor_paid(UINT64_MAX, room, MAJOR_WORK, HEADROOM));
}
