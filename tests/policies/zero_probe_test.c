#include "policies/heap/zero_probe.h"
#include "tests/heap/support/choices.h"
#include "tests/heap/support/isolate.h"

enum { PAGES = 1024, ROUNDS = 1000 };

static struct choices choices;
static size_t reads;

/* The range is the share of its pages, in percent, that have been written at random. */
static bool is_blank_by_chance(const void *share, size_t page) {
    assert_in_range(page, 0, PAGES - 1);
    reads++;
    return choose(&choices, 100) >= *(const size_t *)share;
}

static size_t dense_results(size_t share) {
    size_t dense = 0;
    for (int round = 0; round < ROUNDS; round++)
        dense +=
            ph_zero_probe_finds_dense(&share, PAGES, is_blank_by_chance, PH_BLANKS_FOR_HUGE_PAGES);
    return dense;
}

ISOLATED_TEST(only_a_range_that_is_nearly_all_written_is_dense) {
    assert_int_equal(dense_results(100), ROUNDS);
    assert_in_range(dense_results(97), ROUNDS * 95 / 100, ROUNDS);
    assert_in_range(dense_results(50), 0, ROUNDS / 50);
    assert_int_equal(dense_results(0), 0);
}

ISOLATED_TEST(a_clear_case_takes_few_reads) {
    dense_results(100);
    dense_results(0);
    assert_int_equal(reads, ROUNDS * (PH_ZERO_PROBE_SAMPLE / 2 + PH_BLANKS_FOR_HUGE_PAGES + 1));
}

static bool is_off_stride(const void *stride, size_t page) {
    return page % *(const size_t *)stride;
}

ISOLATED_TEST(a_stride_passes_for_dense_no_more_often_than_by_chance) {
    enum { LENGTHS = 10000 };
    for (size_t stride = 2; stride <= 64; stride++) {
        size_t dense = 0;
        for (size_t pages = PAGES; pages < PAGES + 16 * LENGTHS; pages += 16)
            dense +=
                ph_zero_probe_finds_dense(&stride, pages, is_off_stride, PH_BLANKS_FOR_HUGE_PAGES);
        assert_in_range(dense, 0, LENGTHS / 50);
    }
}

static bool is_in_gap(const void *first, size_t page) {
    return page - *(const size_t *)first < PAGES / 4;
}

ISOLATED_TEST(a_blank_quarter_is_found_wherever_it_lies) {
    for (size_t first = 0; first <= PAGES - PAGES / 4; first++)
        assert_false(ph_zero_probe_finds_dense(&first, PAGES, is_in_gap, PH_BLANKS_FOR_HUGE_PAGES));
}

ISOLATED_TEST(only_scattered_writes_in_a_large_heap_release_a_block) {
    const size_t size = 128 * PH_KIB, heap = PH_MIN_HEAP_TO_RELEASE_BLANKS;
    assert_true(ph_zero_probe_releases(size, (struct ph_blank_pages){size / 2, true}, heap));
    assert_false(ph_zero_probe_releases(size, (struct ph_blank_pages){size / 2, true}, heap - 1));
    assert_false(ph_zero_probe_releases(size, (struct ph_blank_pages){size / 2, false}, heap));
    assert_false(ph_zero_probe_releases(size, (struct ph_blank_pages){size / 8, true}, heap));
}

/* Returns how many of 80 blocks are read, if one in `period` is blank. */
static int count_reads(struct ph_zero_habit *habit, int period) {
    int count = 0;
    for (int block = 1; block <= 80; block++) {
        if (ph_zero_habit_skips_reading(habit))
            continue;
        count++;
        ph_zero_habit_note(habit, PH_MIB,
                           (struct ph_blank_pages){block % period ? 0 : PH_MIB, false});
    }
    return count;
}

ISOLATED_TEST(only_a_thread_that_fills_nearly_all_its_blocks_stops_reading_them) {
    struct ph_zero_habit habit = {0};
    assert_int_equal(count_reads(&habit, 4), 80);
    assert_in_range(count_reads(&habit, 1000), 10, 20);
    assert_in_range(count_reads(&habit, 1), 60, 80);
}
