/* Growth of the space, and its life among other people's mappings. */
#include "tests/heap/support/calls.h"
#include "tests/heap/support/isolate.h"

#include <errno.h>

#define HOLE_BYTES (256 * PH_MIB)

#define ASSERT_OUT_OF_MEMORY(call) assert_true((errno = 0, !(call) && errno == ENOMEM))

ISOLATED_TEST(any_address_may_be_looked_up_even_before_the_heap_starts) {
    for (int started = 0; started < 2; started++) {
        const uintptr_t base = ph_base(space);
        const uintptr_t outside[] = {0,        1,    UINTPTR_MAX,          (uintptr_t)&base,
                                     base - 1, base, (uintptr_t)frontier()};
        for (size_t index = 0; index < COUNT(outside); index++) {
            assert_false(ph_heap_contains((void *)outside[index]));
            assert_false(ph_heap_free_cached((void *)outside[index]));
        }
        assert_false(ph_heap_trim(0));
        check_heap();
        assert_true(ph_heap_contains(allocate(1)));
    }
}

ISOLATED_TEST(the_directory_grows_and_its_old_copies_still_serve) {
    char *block = allocate(100);
    const uint8_t *tags = ph_tags(space);
    for (size_t size = 32 * PH_MIB; size <= 256 * PH_MIB; size *= 2) {
        allocate(size);
        assert_int_equal(tags[ph_slice_of(space, block)], ph_class_of(100));
        tags = ph_tags(space);
    }
    assert_ptr_not_equal(tags, space->first_tags);
    assert_int_equal(check_heap().count, 5);
}

ISOLATED_TEST(nothing_is_mapped_between_the_metadata_and_the_first_slice) {
    allocate(1);
    for (char *page = (char *)(ph_metadata_block(space, 0) + 1); page < ph_slice_address(space, 1);
         page += 4 * PH_KIB)
        assert_false(is_mapped(page, 1));
}

ISOLATED_TEST(requests_beyond_the_space_fail_at_once) {
    kernel.address_bits = 39;
    const size_t sizes[] = {ph_space_capacity(), ph_space_capacity() + 1, PTRDIFF_MAX, SIZE_MAX};
    void *small = allocate(1);
    void *large = allocate(PH_MIB);
    const size_t slices = ph_slice_count(space);
    for (size_t index = 0; index < COUNT(sizes); index++) {
        ASSERT_OUT_OF_MEMORY(try_allocate(sizes[index]));
        ASSERT_OUT_OF_MEMORY(ph_heap_allocate_zeroed(sizes[index]));
        ASSERT_OUT_OF_MEMORY(ph_heap_allocate_aligned(sizes[index], PH_MIB));
        ASSERT_OUT_OF_MEMORY(ph_heap_reallocate(small, sizes[index]));
        ASSERT_OUT_OF_MEMORY(ph_heap_reallocate(large, sizes[index]));
    }
    for (size_t alignment = ph_space_capacity(); alignment; alignment *= 2)
        ASSERT_OUT_OF_MEMORY(ph_heap_allocate_aligned(1, alignment));
    assert_int_equal(ph_slice_count(space), slices);
    assert_int_equal(check_heap().count, 2);
}

/* Allocates until the frontier is well past where it was. */
static void grow_past(const char *obstacle) {
    for (int blocks = 0; blocks < 10; blocks++)
        *(char *)allocate(20 * PH_MIB) = 1;
    assert_false(ph_heap_contains(obstacle));
    check_heap();
}

ISOLATED_TEST(the_frontier_steps_over_obstacles_of_any_size) {
    allocate(1);
    for (size_t size = PH_SLICE_SIZE; size <= 1024 * PH_MIB; size *= 128) {
        char *obstacle = frontier() + size;
        assert_true(kernel_add_obstacle(obstacle, size));
        kernel.takes_hints_only = !kernel.takes_hints_only;
        while (frontier() < obstacle)
            allocate(size / 2 + PH_MIB);
        grow_past(obstacle);
    }
}

ISOLATED_TEST(slices_whose_metadata_is_obstructed_are_skipped) {
    allocate(1);
    const ph_slice obstructed = space->metadata_end;
    char *obstacle = (char *)(ph_metadata_block(space, obstructed) + 1) - PH_SLICE_SIZE;
    assert_true(kernel_add_obstacle(obstacle, PH_SLICE_SIZE));
    grow_past(ph_slice_address(space, obstructed));
    assert_false(is_mapped(ph_slice_address(space, obstructed), 1));
}

ISOLATED_TEST(a_block_does_not_grow_into_an_obstacle) {
    char *block = allocate_dirty(PH_MIB);
    char *obstacle = frontier();
    assert_true(kernel_add_obstacle(obstacle, PH_SLICE_SIZE));
    block = ph_heap_reallocate(block, 32 * PH_MIB);
    assert_true(block > obstacle && block[PH_MIB - 1] != 0);
    assert_int_equal(check_heap().count, 1);
}

/* Returns an address in the middle of it. */
static char *make_hole(void) {
    char *block = allocate(HOLE_BYTES);
    char *middle = ph_slice_address(space, ph_slice_of(space, block + HOLE_BYTES / 2));
    release(block);
    ph_heap_trim(0);
    assert_false(is_mapped(middle, 1));
    assert_false(ph_heap_contains(middle));
    return middle;
}

ISOLATED_TEST(a_long_free_extent_is_unmapped_and_later_mapped_again) {
    char *middle = make_hole();
    assert_in_range(count_heap().mapped_bytes, 0, HOLE_BYTES / 4);
    const char *end = frontier();
    for (int blocks = 0; blocks < 3; blocks++)
        allocate(HOLE_BYTES / 4);
    assert_true(ph_heap_contains(middle));
    assert_ptr_equal(frontier(), end);
    check_heap();
}

static void grow_around_obstacle_in_hole(void) {
    char *obstacle = make_hole();
    assert_true(kernel_add_obstacle(obstacle, PH_SLICE_SIZE));
    grow_past(obstacle);
    assert_int_equal(ph_tag_at(space, obstacle), PH_TAG_UNKNOWN);
}

ISOLATED_TEST(a_hole_that_someone_else_has_mapped_is_given_up) {
    grow_around_obstacle_in_hole();
}

ISOLATED_TEST(and_so_it_is_if_the_kernel_takes_addresses_as_hints) {
    kernel.takes_hints_only = true;
    grow_around_obstacle_in_hole();
}

ISOLATED_TEST(refused_requests_do_not_cut_the_heap_into_ever_more_mappings) {
    const struct batch batch = allocate_batch(PH_SLICE_SIZE, 8192 * (size_t)PH_SLICE_SIZE);
    thin_out(batch, 2);
    ph_options.limit = ph_slice_bytes(space->taken_slices) + PH_MIB;
    for (int refusals = 0; refusals < 20; refusals++)
        assert_null(try_allocate(64 * PH_MIB));
    assert_in_range(ph_pool(space, PH_TAG_UNMAPPED)->extents, 1, 2048);
    check_heap();
}
