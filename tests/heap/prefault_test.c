#include "tests/heap/support/calls.h"
#include "tests/heap/support/isolate.h"

#define GROWTH (48 * PH_MIB)

/* With larger pages the heap only ever faults on touch. */
static bool prefaults(void) {
    return getpagesize() == 4 * PH_KIB;
}

static void assert_huge_share(size_t least_percent, size_t most_percent) {
    assert_in_range(count_heap().huge_page_bytes * 100 / GROWTH, prefaults() ? least_percent : 0,
                    most_percent);
    check_heap();
}

ISOLATED_TEST(a_small_heap_gets_no_huge_pages_and_few_that_it_does_not_touch) {
    for (size_t size = 16; size <= PH_CLASS_MAX_SIZE; size *= 2)
        *(char *)allocate(size) = 1;
    assert_in_range(heap_resident_bytes(), 0, 16 * (size_t)getpagesize());
    allocate_batch(64, PH_MIB);
    assert_int_equal(kernel.huge_requests, 0);
}

ISOLATED_TEST(dense_growth_gets_huge_pages_in_one_mapping) {
    allocate_batch(256, GROWTH);
    assert_huge_share(70, 110);
    assert_in_range(heap_resident_bytes(), GROWTH, GROWTH + 2 * PH_CHUNK_SIZE);
    assert_int_equal(heap_mappings().count, 1);
    assert_int_equal(heap_mappings().bytes_allowing_huge_pages, 0);
}

ISOLATED_TEST(larger_blocks_get_huge_pages_once_they_are_seen_to_be_filled) {
    allocate_batch(PH_MIB, GROWTH);
    assert_huge_share(40, 110);
}

ISOLATED_TEST(they_get_them_from_a_kernel_that_cannot_populate_too) {
    kernel.lacks_populate = true;
    larger_blocks_get_huge_pages_once_they_are_seen_to_be_filled();
}

ISOLATED_TEST(expensive_huge_pages_are_mostly_avoided) {
    kernel.huge_pages_are_expensive = true;
    allocate_batch(256, GROWTH);
    assert_huge_share(1, 35);
}

ISOLATED_TEST(waiting_for_the_processor_does_not_make_huge_pages_seem_expensive) {
    kernel.preemption = 3 * PH_MILLISECOND;
    allocate_batch(256, GROWTH);
    assert_huge_share(70, 110);
    assert_true(ph_page_cost_favours_huge(&space->page_cost));
    assert_in_range(space->page_cost.huge, 0, kernel.preemption - 1);
}

ISOLATED_TEST(huge_pages_always_disregards_their_cost) {
    kernel.huge_pages_are_expensive = true;
    ph_options.huge_pages = PH_HUGE_PAGES_ALWAYS;
    allocate_batch(256, GROWTH);
    assert_huge_share(85, 110);
}

ISOLATED_TEST(huge_pages_never_asks_for_none) {
    ph_options.huge_pages = PH_HUGE_PAGES_NEVER;
    allocate_batch(256, GROWTH);
    assert_int_equal(kernel.huge_requests, 0);
}

ISOLATED_TEST(small_pages_are_never_faulted_in_ahead) {
    ph_options.huge_pages = PH_HUGE_PAGES_NEVER;
    for (size_t block = 0; block < GROWTH / 256; block++)
        allocate(256);
    assert_int_equal(heap_resident_bytes(), 0);
}

ISOLATED_TEST(a_kernel_without_huge_pages_is_not_said_to_give_them) {
    kernel.huge_pages = SYSTEM_ABSENT;
    allocate_batch(256, GROWTH);
    assert_huge_share(0, 0);
}

ISOLATED_TEST(a_kernel_that_cannot_populate_still_gives_huge_pages) {
    kernel.lacks_populate = true;
    allocate_batch(256, GROWTH);
    assert_huge_share(70, 110);
}

ISOLATED_TEST(blocks_that_are_filled_with_zeroes_get_huge_pages) {
    for (size_t grown = 0; grown < GROWTH; grown += PH_MIB)
        memset(allocate(PH_MIB), 0, PH_MIB);
    assert_huge_share(ph_populate(ph_map(PH_SLICE_SIZE), PH_SLICE_SIZE) ? 40 : 0, 110);
    assert_int_equal(kernel.splits, 0);
}

ISOLATED_TEST(one_call_waits_for_at_most_one_expensive_huge_page) {
    kernel.huge_pages_are_expensive = true;
    for (size_t grown = 0; grown < 8 * GROWTH; grown += 3 * PH_MIB) {
        const size_t before = space->huge_page_bytes;
        allocate_batch(3 * PH_MIB, 3 * PH_MIB);
        assert_in_range(space->huge_page_bytes - before, 0, PH_CHUNK_SIZE);
    }
}

/* Returns how much more is resident than was touched. */
static size_t grow_sparsely(size_t size, size_t blocks) {
    const size_t expected = heap_resident_bytes() + blocks * (size_t)getpagesize();
    while (blocks--)
        *(char *)allocate(size) = 1;
    return ph_excess(heap_resident_bytes(), expected);
}

ISOLATED_TEST(sparse_blocks_stay_sparse_whatever_the_systems_mode) {
    kernel.huge_pages = SYSTEM_ALWAYS;
    /* Probes make a few pages resident. */
    for (size_t size = 32 * PH_KIB; size <= 128 * PH_MIB; size *= 4)
        assert_in_range(grow_sparsely(size, ph_min(256 * PH_MIB / size, 1000)), 0, PH_MIB / 2);
    assert_int_equal(kernel.huge_requests, 0);
}

/* Writes only the first `head` and the last `tail` bytes of each block. */
static void grow_by_the_ends(size_t size, size_t head, size_t tail) {
    for (size_t grown = 0; grown < GROWTH; grown += size) {
        char *block = allocate(size);
        memset(block, 1, head);
        memset(block + size - tail, 1, tail);
    }
}

ISOLATED_TEST(stacks_get_no_huge_pages) {
    for (size_t size = 256 * PH_KIB; size <= 8 * PH_MIB; size *= 2)
        grow_by_the_ends(size, 0, size / 2 + PH_SLICE_SIZE);
    assert_int_equal(kernel.huge_requests, 0);
}

ISOLATED_TEST(blocks_with_only_a_header_and_a_trailer_get_no_huge_pages) {
    for (size_t size = 256 * PH_KIB; size <= 8 * PH_MIB; size *= 2)
        grow_by_the_ends(size, 72 * PH_KIB, 72 * PH_KIB);
    assert_int_equal(kernel.huge_requests, 0);
}

ISOLATED_TEST(a_huge_sparse_block_stays_sparse_in_a_dense_heap) {
    allocate_batch(256, GROWTH / 2);
    allocate_batch(PH_MIB, GROWTH / 2);
    assert_in_range(grow_sparsely(512 * PH_MIB, 1), 0, PH_CHUNK_SIZE);
}

ISOLATED_TEST(a_very_large_block_allows_huge_pages_only_while_it_lives) {
    ph_options.huge_pages = PH_HUGE_PAGES_ALWAYS;
    char *block = allocate(GROWTH);
    assert_huge_share(80, 110);
    assert_in_range(heap_resident_bytes(), 0, 2 * PH_CHUNK_SIZE);
    block = ph_heap_reallocate(block, GROWTH / 2);
    assert_in_range(heap_mappings().bytes_allowing_huge_pages, 0, GROWTH / 2 + PH_SLICE_SIZE);

    allocate(GROWTH);
    assert_non_null(ph_heap_reallocate(block, 2 * GROWTH));
    release_everything();
    assert_int_equal(heap_mappings().bytes_allowing_huge_pages, 0);
}

ISOLATED_TEST(huge_pages_that_the_program_allowed_are_forbidden_when_it_frees_the_block) {
    const size_t size = 2 * PH_CHUNK_SIZE;
    char *block = ph_heap_allocate_aligned(size, PH_SLICE_SIZE);
    ph_allow_huge_pages(block, size, true);
    release(block);
    assert_int_equal(heap_mappings().bytes_allowing_huge_pages, 0);
}

ISOLATED_TEST(huge_pages_keep_to_the_fresh_middle_of_a_run_with_resident_ends) {
    kernel.lacks_populate = true;
    void *below = allocate(PH_RETAIN_BASE / 2);
    void *middle = allocate(PH_RETAIN_BASE);
    void *above = allocate(PH_RETAIN_BASE * 3 / 8);
    release(middle);
    ph_heap_trim(0);
    release(above);
    release(below);

    ph_options.huge_pages = PH_HUGE_PAGES_ALWAYS;
    assert_int_equal(run_of(allocate(PH_RETAIN_BASE * 15 / 8)), ph_slice_of(space, below));
    check_heap();
}

ISOLATED_TEST(holes_between_survivors_do_not_multiply_the_mappings) {
    void *blocks[2000];
    for (size_t index = 0; index < COUNT(blocks); index++)
        blocks[index] = allocate(300 * PH_KIB);
    for (size_t index = 0; index < COUNT(blocks); index += 2)
        release(blocks[index]);
    ph_heap_trim(0);
    assert_in_range(heap_mappings().count, 1, 4);
    check_heap();
}
