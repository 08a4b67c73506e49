/* calloc of blocks that have been used before. */
#include "policies/heap/zero_probe.h"
#include "tests/heap/support/calls.h"
#include "tests/heap/support/choices.h"
#include "tests/heap/support/isolate.h"

#include <sys/mman.h>

/* Makes a write to the block's whole pages fatal, but for those within `margin` of its ends. */
static void protect_middle(char *block, size_t size, size_t margin, int protection) {
    const size_t page = (size_t)getpagesize();
    const uintptr_t from = ph_round_up((uintptr_t)block + margin, page);
    const uintptr_t to = ph_round_down((uintptr_t)block + size - margin, page);
    if (from < to)
        assert_int_equal(mprotect((void *)from, to - from, protection), 0);
}

ISOLATED_TEST(calloc_does_not_write_to_the_untouched_pages_of_a_reused_block) {
    for (size_t size = 32 * PH_KIB; size <= 4 * PH_MIB; size *= 2) {
        /* So many rounds open the bin of any class, so the block is first uncached, then cached. */
        for (int round = 0; round < 600; round++) {
            char *used = allocate(size);
            used[0] = used[size - 1] = 1;
            release(used);
            protect_middle(used, size, 1, PROT_READ);
            char *block = ph_heap_allocate_zeroed(size);
            protect_middle(used, size, 1, PROT_READ | PROT_WRITE);
            assert_ptr_equal(block, used);
            assert_true(!block[0] && !block[size - 1]);
            release(block);
        }
    }
}

ISOLATED_TEST(calloc_clears_one_written_byte_wherever_it_lies) {
    const size_t size = 18 * PH_KIB - 1;
    allocate(size); /* so that the next block starts within a page */
    for (size_t offset = 0; offset < size; offset++) {
        char *used = allocate(size);
        used[offset] = 1;
        release(used);
        char *block = ph_heap_allocate_zeroed(size);
        assert_ptr_equal(block, used);
        assert_int_equal(block[offset], 0);
        release(block);
    }
}

ISOLATED_TEST(the_uses_of_a_sparse_table_do_not_add_up_to_all_of_its_pages) {
    const size_t page = (size_t)getpagesize();
    allocate(PH_MIN_HEAP_TO_RELEASE_BLANKS);
    struct choices choices = {0};
    for (size_t size = 32 * page; size <= 256 * page; size *= 8) {
        size_t resident = 0;
        for (int round = 0; round < 100; round++) {
            char *block = ph_heap_allocate_zeroed(size);
            assert_true(reads_as_zero(block, size));
            resident += resident_bytes(block, size);
            for (size_t writes = size / page / 5; writes--;)
                block[choose(&choices, size)] = 1;
            release(block);
        }
        assert_in_range(resident / 100, 0, size / 8);
    }
}

ISOLATED_TEST(calloc_leaves_huge_pages_whole_for_a_program_that_fills_its_blocks) {
    const size_t size = 700 * PH_KIB;
    for (int blocks = 0; blocks < 64; blocks++)
        memset(ph_heap_allocate_zeroed(size), 1, size);
    /* Each request for huge pages releases its range first. */
    assert_int_equal(kernel.releases, kernel.huge_requests);
}

ISOLATED_TEST(tables_that_take_the_place_of_filled_buffers_keep_few_of_their_pages) {
    size_t resident = 0;
    for (int round = 0; round < 64; round++) {
        void *buffer = allocate_dirty(PH_MIB);
        release(buffer);
        char *table = ph_heap_allocate_zeroed(PH_MIB);
        assert_true(reads_as_zero(table, PH_MIB));
        resident += resident_bytes(table, PH_MIB);
    }
    assert_in_range(resident, 0, 4 * PH_ZEROED_IN_PLACE_BASE);
}

ISOLATED_TEST(a_loop_that_fills_its_block_keeps_the_pages) {
    release(allocate_dirty(PH_MIB));
    for (int round = 0; round < 64; round++) {
        char *block = ph_heap_allocate_zeroed(PH_MIB);
        assert_true(round < 8 || resident_bytes(block, PH_MIB) == PH_MIB);
        memset(block, 1, PH_MIB);
        release(round % 2 ? ph_heap_reallocate(block, PH_MIB + PH_SLICE_SIZE) : block);
        assert_int_equal(space->zeroed_in_place, 0);
    }
}
