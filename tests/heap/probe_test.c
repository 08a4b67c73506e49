/*
 * Programs that mislead the prediction of density. The tests count the huge pages that are asked
 * for, since what the kernel gives and takes back depends on its version and settings.
 */
#include "tests/heap/support/calls.h"
#include "tests/heap/support/choices.h"
#include "tests/heap/support/isolate.h"

#include <sys/mman.h>

#define GROWTH (128 * PH_MIB)
#define LARGE_BLOCK (32 * PH_MIB)

static char *touch(char *block, size_t size, size_t stride) {
    for (size_t offset = 0; offset < size; offset += stride)
        block[offset] = 1;
    return block;
}

static char *allocate_filled(size_t size) {
    return touch(allocate(size), size, 4 * PH_KIB);
}

static void require_huge_pages(void) {
    SKIP_UNLESS(getpagesize() == 4 * PH_KIB, "the heap takes no huge pages at this page size");
}

static void assert_within_bound(size_t huge_bytes, size_t written) {
    assert_in_range(huge_bytes, 0, PH_UNCONFIRMED_BASE + written / 4);
    check_heap();
}

static void fill_one_block_in_four(int value) {
    struct choices choices = {0};
    size_t written = 0;
    for (size_t grown = 0; grown < 2 * GROWTH; grown += PH_MIB) {
        char *block = allocate(PH_MIB);
        const size_t size = choose(&choices, 4) ? 1 : PH_MIB;
        memset(block, value, size);
        written += size;
    }
    assert_within_bound(space->huge_page_bytes / 2, written);
    assert_in_range(ph_excess(heap_resident_bytes(), written), 0,
                    PH_UNCONFIRMED_BASE + written / 4);
}

ISOLATED_TEST(a_size_that_is_sometimes_filled_wastes_a_bounded_amount) {
    fill_one_block_in_four(1);
}

ISOLATED_TEST(a_size_that_is_sometimes_zeroed_wastes_a_bounded_amount) {
    fill_one_block_in_four(0);
}

ISOLATED_TEST(blocks_used_at_the_start_middle_and_end_get_no_huge_pages) {
    const size_t size = 2 * PH_MIB, part = 160 * PH_KIB;
    for (size_t grown = 0; grown < GROWTH; grown += size) {
        char *block = allocate(size);
        for (size_t place = 0; place <= 2; place++)
            memset(block + place * (size - part) / 2, 1, part);
    }
    assert_int_equal(space->huge_page_bytes, 0);
}

ISOLATED_TEST(small_blocks_that_are_never_touched_soon_get_no_more_huge_pages) {
    for (size_t grown = 0; grown < GROWTH; grown += PH_KIB)
        allocate(PH_KIB);
    assert_within_bound(space->huge_page_bytes, 0);
    assert_int_equal(kernel.splits, space->huge_page_bytes / PH_CHUNK_SIZE);
}

ISOLATED_TEST(large_blocks_that_turn_sparse_lose_their_huge_pages_and_keep_their_data) {
    require_huge_pages();
    allocate_filled(LARGE_BLOCK);
    char *first = touch(allocate(LARGE_BLOCK), LARGE_BLOCK, PH_MIB);
    assert_true(space->huge_page_bytes > 0);
    for (int blocks = 0; blocks < 8; blocks++)
        touch(allocate(LARGE_BLOCK), LARGE_BLOCK, PH_MIB);
    assert_within_bound(space->huge_page_bytes, LARGE_BLOCK);
    assert_int_equal(kernel.splits, space->huge_page_bytes / PH_CHUNK_SIZE);
    assert_int_equal(heap_mappings().bytes_allowing_huge_pages, 0);
    for (size_t offset = 0; offset < LARGE_BLOCK; offset += PH_MIB)
        assert_int_equal(first[offset], 1);
}

ISOLATED_TEST(an_array_that_outgrows_its_use_wastes_a_bounded_amount) {
    char *array = allocate_filled(PH_MIB);
    for (size_t size = 2 * PH_MIB; size <= LARGE_BLOCK; size *= 2)
        array = touch(ph_heap_reallocate(array, size), size, 4 * PH_KIB);
    const size_t before = space->huge_page_bytes;
    for (size_t size = 2 * LARGE_BLOCK; size <= 8 * LARGE_BLOCK; size *= 2)
        array = touch(ph_heap_reallocate(array, size), size, PH_MIB);
    assert_within_bound(space->huge_page_bytes - before, LARGE_BLOCK);
}

ISOLATED_TEST(a_block_that_replaces_a_dense_one_gets_huge_pages_throughout) {
    require_huge_pages();
    release(allocate_filled(GROWTH));
    ph_heap_trim(0);
    allocate(GROWTH);
    assert_in_range(space->huge_page_bytes, GROWTH - 2 * PH_CHUNK_SIZE, GROWTH);
}

ISOLATED_TEST(a_dense_block_whose_pages_move_makes_no_room) {
    char *array = allocate_filled(GROWTH);
    allocate_filled(LARGE_BLOCK);
    allocate_filled(LARGE_BLOCK);
    ph_heap_reallocate(array, GROWTH + 2 * PH_CHUNK_SIZE);
    assert_int_equal(space->remaps, 1);
    assert_within_bound(
        ph_density_max_unconfirmed(&space->density, ph_slice_bytes(space->taken_slices)),
        GROWTH + 2 * LARGE_BLOCK);
}

ISOLATED_TEST(buffers_that_come_and_go_do_not_raise_the_bound) {
    for (int round = 0; round < 40; round++) {
        void *buffers[4];
        for (size_t index = 0; index < COUNT(buffers); index++)
            buffers[index] = allocate_filled(PH_CHUNK_SIZE);
        for (size_t index = 0; index < COUNT(buffers); index++)
            release(buffers[index]);
        for (size_t index = 0; index < COUNT(buffers); index++)
            ph_heap_allocate_zeroed(PH_CHUNK_SIZE);
    }
    assert_in_range(space->density.peak_written, 0, 16 * PH_CHUNK_SIZE);
}

static void *allocate_large_block(void *result) {
    return *(void **)result = allocate(LARGE_BLOCK);
}

ISOLATED_TEST(another_thread_has_time_to_fill_its_huge_pages_but_not_for_ever) {
    require_huge_pages();
    allocate_filled(LARGE_BLOCK);
    allocate_filled(PH_MIB);
    on_own_thread(allocate_large_block, &(void *){NULL});
    const size_t unconfirmed = space->huge_page_bytes;
    allocate_filled(LARGE_BLOCK);
    assert_int_equal(kernel.splits, 0);
    assert_within_bound(space->huge_page_bytes, LARGE_BLOCK + PH_MIB);

    kernel.now += PH_SECOND;
    allocate(LARGE_BLOCK);
    assert_int_equal(kernel.splits, unconfirmed / PH_CHUNK_SIZE);
}

ISOLATED_TEST(a_probe_is_safe_in_a_block_that_the_program_has_protected) {
    for (size_t grown = 0; grown < LARGE_BLOCK; grown += PH_MIB) {
        char *block = memset(ph_heap_allocate_aligned(PH_MIB, PH_SLICE_SIZE), 1, PH_MIB);
        assert_int_equal(mprotect(block, PH_MIB, PROT_NONE), 0);
    }
    assert_int_equal(space->huge_page_bytes, 0);
}
