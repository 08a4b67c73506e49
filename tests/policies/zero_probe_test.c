#include "policies/heap/page_cost.h"
#include "policies/heap/zero_probe.h"
#include "tests/heap/support/choices.h"
#include "tests/heap/support/isolate.h"

enum { PAGES = 1000, ROUNDS = 2000 };

/* How often the result changes over blocks of which this share, in percent, has been written. */
static size_t changes_of_result(size_t share, bool *dense) {
    struct choices choices = {.seed = share};
    size_t changes = 0;
    for (int round = 0; round < ROUNDS; round++) {
        struct ph_zero_probe probe = {.was_dense = *dense};
        while (!ph_zero_probe_is_over(probe))
            ph_zero_probe_note(&probe, choose(&choices, 100) >= share);
        assert_in_range(probe.blank + probe.written, 1, PH_CHUNK_SIZE / (4 * PH_KIB));
        *dense = !ph_zero_probe_finds_sparse(probe);
        changes += *dense != probe.was_dense;
    }
    return changes;
}

ISOLATED_TEST(a_clear_case_changes_the_result_once) {
    bool dense = false;
    assert_int_equal(changes_of_result(100, &dense), 1);
    assert_true(dense);
    assert_int_equal(changes_of_result(2, &dense), 1);
    assert_false(dense);
}

ISOLATED_TEST(a_result_seldom_changes_at_any_density) {
    for (size_t share = 0; share <= 100; share++) {
        bool dense = false;
        assert_in_range(changes_of_result(share, &dense), 0, ROUNDS / 12);
    }
}

ISOLATED_TEST(the_first_reads_fall_in_every_quarter) {
    uint64_t quarters = 0;
    for (struct ph_zero_probe probe = {0}; !ph_zero_probe_is_over(probe);
         ph_zero_probe_note(&probe, true))
        quarters |= UINT64_C(1) << ph_zero_probe_next(probe, PAGES) / (PAGES / 4);
    assert_int_equal(quarters, 0xf);
}
