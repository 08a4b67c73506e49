#include "lib/os/core/clock.h"
#include "lib/os/core/compiler.h"
#include "lib/os/core/memory.h"
#include "tests/heap/support/isolate.h"
#include "tests/heap/support/kernel.h"

#include <string.h>
#include <sys/mman.h>

#define SIZE (64 * PH_KIB)

static char *map_dirty(void) {
    char *memory = ph_map(SIZE);
    assert_non_null(memory);
    return memset(memory, 1, SIZE);
}

static char *free_address(void) {
    char *address = map_dirty();
    assert_true(ph_unmap(address, SIZE));
    assert_false(is_mapped(address, SIZE));
    return address;
}

ISOLATED_TEST(the_address_space_ends_at_a_power_of_two_just_above_the_stack) {
    const uintptr_t end = ph_address_space_end();
    assert_int_equal(end & (end - 1), 0);
    assert_in_range((uintptr_t)__builtin_frame_address(0), end / 2, end - 1);
}

ISOLATED_TEST(new_mappings_refuse_huge_pages_whatever_the_system_says) {
    kernel.huge_pages = SYSTEM_ALWAYS;
    char *memory = ph_map(8 * PH_MIB);
    assert_true(ph_map_over(memory, 4 * PH_MIB));
    memory[3 * PH_MIB] = memory[5 * PH_MIB] = 1;
    assert_int_equal(resident_bytes(memory, 8 * PH_MIB), 2 * ph_page_size());
    assert_int_equal(mappings_within(memory, 8 * PH_MIB).bytes_allowing_huge_pages, 0);
}

ISOLATED_TEST(mapping_at_an_address_never_replaces_what_is_there) {
    for (int hints = 0; hints < 2; hints++) {
        kernel.takes_hints_only = hints;
        char *memory = free_address();
        assert_int_equal(ph_map_at(memory, SIZE), PH_MAPPED);
        memory[0] = 1;
        assert_int_equal(ph_map_at(memory, SIZE), PH_MAP_OCCUPIED);
        assert_int_equal(memory[0], 1);
    }
}

ISOLATED_TEST(a_mapping_made_at_the_wrong_address_is_not_left_behind) {
    kernel.takes_hints_only = true;
    char *occupied = map_dirty();
    char *next_choice = free_address();
    assert_int_equal(ph_map_at(occupied, SIZE), PH_MAP_OCCUPIED);
    assert_false(is_mapped(next_choice, SIZE));
}

ISOLATED_TEST(released_and_replaced_pages_are_gone) {
    char *memory = map_dirty();
    assert_true(ph_release_pages(memory, SIZE));
    assert_int_equal(resident_bytes(memory, SIZE), 0);
    memory = map_dirty();
    assert_true(ph_map_over(memory, SIZE));
    assert_int_equal(resident_bytes(memory, SIZE), 0);
}

ISOLATED_TEST(populating_changes_no_data) {
    char *memory = ph_map(SIZE);
    memory[0] = 1;
    if (ph_populate(memory, SIZE))
        assert_int_equal(resident_bytes(memory, SIZE), SIZE);
    assert_int_equal(memory[0], 1);
    assert_true(reads_as_zero(memory + 1, SIZE - 1));
}

ISOLATED_TEST(remapping_moves_the_pages) {
    char *from = map_dirty();
    char *to = ph_map(2 * SIZE);
    memset(to, 1, 2 * SIZE);
    assert_true(ph_remap(from, SIZE, to, 2 * SIZE));
    assert_true(reads_as_zero(to + SIZE, SIZE));
    assert_false(is_mapped(from, SIZE));
    assert_memory_equal(to, map_dirty(), SIZE);
}

ISOLATED_TEST(remapping_several_mappings_fails_before_it_moves_any) {
    char *from = map_dirty();
    assert_int_equal(mprotect(from + SIZE / 2, SIZE / 2, PROT_READ), 0);
    assert_false(ph_remap(from, SIZE, ph_map(2 * SIZE), 2 * SIZE));
    assert_memory_equal(from, map_dirty(), SIZE);
}

ISOLATED_TEST(a_page_seems_written_only_if_it_can_be_read_and_is_not_zero) {
    char *memory = ph_map(SIZE);
    assert_false(ph_seems_written(memory));
    memory[100] = 1;
    assert_true(ph_seems_written(memory + 100));
    assert_false(ph_seems_written(memory + 4 * PH_KIB + 100));
    assert_int_equal(mprotect(memory, SIZE, PROT_NONE), 0);
    assert_false(ph_seems_written(memory + 100));
    assert_false(ph_seems_written(free_address()));
}

ISOLATED_TEST(one_field_of_each_record_makes_a_page_seem_written) {
    for (size_t field = 0; field < PH_CACHE_LINE; field++) {
        char *memory = ph_map(SIZE);
        for (size_t record = 0; record < 4 * PH_KIB; record += PH_CACHE_LINE)
            memory[record + field] = 1;
        assert_true(ph_seems_written(memory));
    }
}

ISOLATED_TEST(a_page_of_zeroes_seems_resident_only_if_it_was) {
    SKIP_UNLESS(ph_populate(ph_map(SIZE), SIZE), "the kernel cannot populate");
    assert_true(ph_seemed_resident(memset(ph_map(SIZE), 0, SIZE)));
    assert_false(ph_seemed_resident(ph_map(SIZE)));
    assert_false(ph_seemed_resident(free_address()));
}

ISOLATED_TEST(failures_are_reported_and_leave_errno_alone) {
    char *memory = map_dirty();
    char *other = free_address();
    kernel_fail(0, SIZE_MAX);
    errno = EDOM;
    assert_null(ph_map(SIZE));
    assert_int_equal(ph_map_at(other, SIZE), PH_MAP_FAILED);
    assert_false(ph_map_over(memory, SIZE));
    assert_false(ph_unmap(memory, SIZE));
    assert_false(ph_remap(memory, SIZE / 2, other, SIZE));
    assert_false(ph_release_pages(memory, SIZE));
    assert_false(ph_populate(memory, SIZE));
    assert_false(ph_allow_huge_pages(memory, SIZE, true));
    assert_false(ph_split_huge_page(memory));
    assert_false(ph_seems_written(memory));
    assert_false(ph_seemed_resident(memory));
    assert_int_equal(ph_now(), 0);
    assert_int_equal(errno, EDOM);
}
