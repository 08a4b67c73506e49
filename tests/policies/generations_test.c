#include "policies/gc/generations.h"
#include "tests/heap/support/isolate.h"

#define HEADROOM (256 * PH_MIB)
#define MAJOR_WORK (100 * PH_MILLISECOND)

ISOLATED_TEST(a_major_cycle_comes_at_last_even_if_nothing_is_promoted) {
    assert_true(ph_minor_fits(0, 0, HEADROOM, 0));
    assert_true(ph_minor_fits(PH_MAX_MINORS_IN_A_ROW - 1, 0, HEADROOM, SIZE_MAX));
    assert_false(ph_minor_fits(PH_MAX_MINORS_IN_A_ROW, 0, HEADROOM, 0));
}

static size_t most_promoted(size_t major_lead) {
    size_t promoted = 0;
    while (ph_minor_fits(0, promoted + PH_MIB, HEADROOM, major_lead))
        promoted += PH_MIB;
    return promoted;
}

ISOLATED_TEST(promotion_leaves_room_for_the_next_major_cycle) {
    const size_t room = ph_soft_headroom(HEADROOM), least = most_promoted(SIZE_MAX);
    assert_in_range(least, 1, most_promoted(0) - 1);
    assert_true(most_promoted(0) < room);
    for (size_t lead = 0; lead < room - least; lead += PH_MIB)
        assert_in_range(most_promoted(lead), least, room - lead);
}

ISOLATED_TEST(a_minor_cycle_pays_if_it_frees_more_for_its_cost) {
    const size_t room = ph_soft_headroom(HEADROOM);
    assert_true(ph_minor_paid(MAJOR_WORK / 10, 0, room / 5, MAJOR_WORK, HEADROOM));
    assert_false(ph_minor_paid(MAJOR_WORK / 10, 0, room / 20, MAJOR_WORK, HEADROOM));
    assert_false(ph_minor_paid(0, 0, 0, MAJOR_WORK, HEADROOM));
    assert_false(ph_minor_paid(UINT64_MAX, SIZE_MAX, room, MAJOR_WORK, HEADROOM));
}

ISOLATED_TEST(faults_count_as_its_cost) {
    const size_t room = ph_soft_headroom(HEADROOM), pages = MAJOR_WORK / PH_COST_OF_A_DIRTY_PAGE;
    assert_true(ph_minor_paid(0, pages / 4, room, MAJOR_WORK, HEADROOM));
    assert_false(ph_minor_paid(0, pages * 2, room, MAJOR_WORK, HEADROOM));
}
