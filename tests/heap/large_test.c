#include "tests/heap/support/calls.h"
#include "tests/heap/support/isolate.h"
#include "tests/heap/support/model.h"

static struct model model;

static char *hold(size_t size) {
    assert_true(model_allocate(&model, size, 0, false));
    return model.blocks[model.count - 1].address;
}

static char *resize_first(size_t size) {
    assert_true(model_resize(&model, 0, size));
    model_check(&model);
    return model.blocks[0].address;
}

/* The first block, with a neighbour that leaves it no room. */
static char *hold_hemmed_in(size_t size) {
    char *block = hold(size);
    const ph_slice end = run_of(block) + ph_run_length(space, run_of(block));
    while (ph_tag(space, end) != PH_TAG_LARGE && ph_tag(space, end) != PH_TAG_UNKNOWN)
        hold(PH_CLASS_MAX_SIZE + 1);
    hold(PH_CLASS_MAX_SIZE + 1);
    return block;
}

ISOLATED_TEST(freed_neighbours_make_room_for_one_block_of_their_sum) {
    const ph_slice first = run_of(hold(PH_MIB));
    hold(PH_MIB);
    hold(PH_MIB);
    hold(PH_MIB);
    model_free(&model, 0, 3, 2);
    model_free(&model, 0, 1, 1);
    assert_int_equal(run_of(hold(3 * PH_MIB)), first);
    model_finish(&model);
}

ISOLATED_TEST(equal_blocks_start_at_different_cache_lines) {
    uint64_t lines = 0;
    for (int blocks = 0; blocks < 16; blocks++) {
        const uintptr_t address = (uintptr_t)allocate(PH_MIB);
        assert_int_equal(address % PH_CACHE_LINE, 0);
        lines |= ph_bit(address / PH_CACHE_LINE);
    }
    assert_in_range(ph_count_bits(lines), 8, 16);
}

ISOLATED_TEST(every_alignment_is_met_at_every_kind_of_size) {
    static const size_t sizes[] = {0, 1, 100, 5000, PH_CLASS_MAX_SIZE, PH_CLASS_MAX_SIZE + 1};
    for (size_t alignment = 1; alignment <= 1024 * PH_MIB; alignment *= 2) {
        for (size_t index = 0; index < COUNT(sizes); index++) {
            assert_true(model_allocate(&model, sizes[index], alignment, false));
            assert_in_range(model.blocks[model.count - 1].usable, 0,
                            sizes[index] + 2 * PH_SLICE_SIZE);
            model_free(&model, 0, model.count - 1, 1);
        }
        if (alignment <= 16 * PH_MIB)
            model_check(&model);
    }
    model_finish(&model);
}

ISOLATED_TEST(a_block_grows_and_shrinks_in_place_when_it_can) {
    char *block = hold(PH_MIB);
    assert_ptr_equal(resize_first(3 * PH_MIB), block);
    assert_ptr_equal(resize_first(100 * PH_MIB), block);
    assert_ptr_equal(resize_first(PH_MIB), block);
    assert_in_range(model.bytes, PH_MIB, PH_MIB + PH_SLICE_SIZE);
    ph_heap_trim(0);
    assert_ptr_equal(resize_first(80 * PH_MIB), block);
    model_finish(&model);
}

ISOLATED_TEST(a_block_that_shrinks_to_a_class_gives_up_its_run) {
    hold(PH_MIB);
    resize_first(32);
    assert_int_equal(model.bytes, 32);
    assert_int_equal(space->large_slices, 0);
}

ISOLATED_TEST(a_block_with_no_room_moves_its_pages_and_touches_none) {
    char *block = hold_hemmed_in(64 * PH_MIB);
    char *moved = resize_first(65 * PH_MIB);
    assert_ptr_not_equal(moved, block);
    assert_int_equal(count_heap().remaps, 1);
    assert_int_equal((size_t)(moved - block) % PH_CHUNK_SIZE, 0);
    assert_in_range(resident_bytes(moved, 65 * PH_MIB), 0, 4 * PH_MIB);
    model_finish(&model);
}

ISOLATED_TEST(a_block_is_copied_if_mremap_fails_even_after_unmapping_its_destination) {
    kernel.refuses_remap = true;
    for (int late = 0; late < 2; late++) {
        kernel.fails_late = late;
        const size_t refusals = kernel.refusals;
        char *block = hold_hemmed_in(4 * PH_MIB);
        assert_ptr_not_equal(resize_first(8 * PH_MIB), block);
        assert_int_equal(kernel.refusals, refusals + 1);
        model_finish(&model);
    }
}

ISOLATED_TEST(headroom_survives_further_growth_but_not_a_shrink) {
    hold_hemmed_in(2 * PH_MIB);
    const size_t size = model.blocks[0].usable + 1;
    char *moved = resize_first(size);
    const size_t usable = model.blocks[0].usable;
    assert_true(usable > size + 2 * PH_SLICE_SIZE);
    assert_ptr_equal(resize_first(size + 2 * PH_SLICE_SIZE), moved);
    assert_int_equal(model.blocks[0].usable, usable);
    resize_first(size);
    assert_in_range(model.blocks[0].usable, size, size + PH_SLICE_SIZE);
}

ISOLATED_TEST(calloc_leaves_fresh_memory_untouched) {
    for (size_t size = 128 * PH_KIB; size <= 256 * PH_MIB; size *= 2)
        assert_int_equal(resident_bytes(ph_heap_allocate_zeroed(size), size), 0);
}

ISOLATED_TEST(calloc_clears_the_dirty_parts_of_a_run_and_skips_the_clean_part) {
    /* Or the clean part would be faulted in ahead, as for a program that fills its blocks. */
    kernel.lacks_populate = true;
    void *below = allocate_dirty(PH_MIB / 2);
    char *middle = allocate(2 * PH_MIB);
    void *above = allocate_dirty(PH_MIB / 2);
    release(middle);
    ph_heap_trim(0);
    release(above);
    release(below);

    char *block = ph_heap_allocate_zeroed(3 * PH_MIB);
    assert_ptr_equal(block, below);
    assert_true(reads_as_zero(block, 3 * PH_MIB));
    assert_int_equal(resident_bytes(middle, 2 * PH_MIB), 0);
}

ISOLATED_TEST(calloc_keeps_a_sparse_block_sparse_and_misses_none_of_its_dirt) {
    const size_t size = 4 * PH_MIB;
    allocate(16 * size); /* so that the freed block is retained */
    for (int locked = 0; locked < 2; locked++) {
        kernel.locks_pages = locked;
        char *sparse = allocate(size);
        sparse[0] = sparse[size / 3] = sparse[size - 1] = 1;
        release(sparse);
        char *block = ph_heap_allocate_zeroed(size);
        assert_ptr_equal(block, sparse);
        assert_true(reads_as_zero(block, size));
        assert_true(locked || resident_bytes(block, size) < size / 8);
        release(block);
    }
}

ISOLATED_TEST(calloc_keeps_a_block_sparse_wherever_its_few_writes_fall) {
    const size_t size = 4 * PH_MIB;
    allocate(16 * size); /* so that the freed block is retained */
    struct choices choices = {0};
    for (int round = 0; round < 100; round++) {
        char *block = ph_heap_allocate_zeroed(size);
        assert_true(reads_as_zero(block, size));
        for (size_t page = 0; page < size / (size_t)getpagesize() / 50; page++)
            block[choose(&choices, size)] = 1;
        assert_in_range(resident_bytes(block, size), 1, size / 4);
        release(block);
    }
}

ISOLATED_TEST(calloc_never_returns_dirt_at_any_size) {
    for (size_t size = 1; size <= 4 * PH_MIB; size += 1 + size / 7) {
        for (int closed = 0; closed < 2; closed++) {
            release(allocate_dirty(size));
            if (closed)
                ph_cache_close(ph_thread_cache);
            assert_true(model_allocate(&model, size, 0, true));
            model_free(&model, 0, 1, 1);
        }
    }
}
