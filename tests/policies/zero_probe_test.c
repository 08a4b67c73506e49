#include "policies/heap/page_cost.h"
#include "policies/heap/zero_probe.h"
#include "tests/heap/support/choices.h"
#include "tests/heap/support/isolate.h"

enum { PAGES = 1000, ROUNDS = 2000 };

static struct choices choices;
static size_t reads;
static uint64_t quarters_read;

/* The block is the share of its pages, in percent, that have been written. */
static bool is_blank(const void *share, size_t page) {
    reads++;
    quarters_read |= UINT64_C(1) << page / (PAGES / 4);
    return choose(&choices, 100) >= *(const size_t *)share;
}

/* How often the result changes over blocks of which this share, in percent, has been written. */
static size_t changes_of_result(size_t share, bool *dense) {
    choices = (struct choices){.seed = share};
    size_t changes = 0;
    for (int round = 0; round < ROUNDS; round++) {
        const bool was_dense = *dense;
        reads = 0;
        *dense = !ph_zero_probe_finds_sparse(&share, PAGES, is_blank, was_dense);
        assert_in_range(reads, 1, PH_CHUNK_SIZE / (4 * PH_KIB));
        changes += *dense != was_dense;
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
    assert_true(ph_zero_probe_finds_sparse(&(size_t){0}, PAGES, is_blank, false));
    assert_int_equal(quarters_read, 0xf);
}
