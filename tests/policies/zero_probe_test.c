#include "policies/heap/page_cost.h"
#include "policies/heap/zero_probe.h"
#include "tests/heap/support/choices.h"
#include "tests/heap/support/isolate.h"

enum { PAGES = 1000, ROUNDS = 2000 };

/* How often the verdict changes over blocks of which this share, in percent, has been written. */
static size_t changes_of_verdict(size_t share, bool *dense) {
    struct choices choices = {.seed = share};
    size_t changes = 0;
    for (int round = 0; round < ROUNDS; round++) {
        struct ph_zero_probe survey = {.was_dense = *dense};
        while (!ph_zero_probe_is_over(survey))
            ph_zero_probe_note(&survey, choose(&choices, 100) >= share);
        assert_in_range(survey.blank + survey.written, 1, PH_CHUNK_SIZE / (4 * PH_KIB));
        *dense = !ph_zero_probe_finds_sparse(survey);
        changes += *dense != survey.was_dense;
    }
    return changes;
}

ISOLATED_TEST(a_clear_case_changes_the_verdict_once) {
    bool dense = false;
    assert_int_equal(changes_of_verdict(100, &dense), 1);
    assert_true(dense);
    assert_int_equal(changes_of_verdict(2, &dense), 1);
    assert_false(dense);
}

ISOLATED_TEST(a_verdict_seldom_changes_at_any_density) {
    for (size_t share = 0; share <= 100; share++) {
        bool dense = false;
        assert_in_range(changes_of_verdict(share, &dense), 0, ROUNDS / 12);
    }
}

ISOLATED_TEST(the_first_looks_fall_in_every_quarter) {
    uint64_t quarters = 0;
    for (struct ph_zero_probe survey = {0}; !ph_zero_probe_is_over(survey);
         ph_zero_probe_note(&survey, true))
        quarters |= UINT64_C(1) << ph_zero_probe_next(survey, PAGES) / (PAGES / 4);
    assert_int_equal(quarters, 0xf);
}
