/* What regions ask of the system, and how they meet failure and misuse. */
#include "lib/heap/region.h"
#include "tests/heap/support/calls.h"
#include "tests/heap/support/isolate.h"

#include <errno.h>
#include <string.h>

static struct ph_region *create(void) {
    struct ph_region *region = ph_region_create();
    REQUIRE(region);
    return region;
}

static char *take(struct ph_region *region, size_t size) {
    char *block = ph_region_allocate(region, size, 1, false);
    REQUIRE(block);
    return memset(block, 1, size);
}

static void destroy(struct ph_region *region) {
    REQUIRE(ph_region_destroy(region));
}

static void check_that_nothing_is_left(void) {
    ph_heap_trim(0);
    assert_int_equal(ph_load(&space->taken_slices), 0);
    assert_int_equal(ph_load(&space->idle_bytes), 0);
    assert_int_equal(heap_resident_bytes(), 0);
}

static void serve_requests(size_t count) {
    while (count--) {
        struct ph_region *region = create();
        for (size_t size = 16; size <= 512 * PH_KIB; size *= 2)
            take(region, size);
        destroy(region);
    }
}

ISOLATED_TEST(one_region_after_another_makes_no_system_call) {
    serve_requests(2);
    const size_t calls = kernel.calls;
    serve_requests(500);
    assert_int_equal(kernel.calls, calls);
    check_that_nothing_is_left();
}

ISOLATED_TEST(a_large_region_goes_back_when_it_is_destroyed) {
    struct ph_region *region = create();
    for (size_t count = 0; count < 100000; count++)
        take(region, count % 5000 ? 16 + count % 2000 : PH_MIB);
    destroy(region);
    assert_in_range(heap_resident_bytes(), 0, MIN_RETAINED);
    check_that_nothing_is_left();
}

ISOLATED_TEST(thousands_of_regions_take_a_page_each_and_the_dead_keep_only_retained_memory) {
    enum { MANY = 20000 };
    static struct ph_region *regions[MANY];
    for (size_t index = 0; index < MANY; index++)
        take(regions[index] = create(), 100);
    assert_in_range(heap_mappings().count, 1, 4);
    assert_in_range(heap_resident_bytes(), 0, MANY * ph_page_size());
    for (size_t index = 0; index < MANY; index++)
        destroy(regions[index]);
    assert_in_range(ph_slice_bytes(ph_load(&space->taken_slices)), 0, MIN_RETAINED);
    check_that_nothing_is_left();
}

ISOLATED_TEST(the_dead_count_for_nothing_in_the_heaps_use) {
    enum { MANY = 50 };
    static struct ph_region *regions[MANY];
    for (size_t index = 0; index < MANY; index++) {
        regions[index] = create();
        for (size_t count = 0; count < 20 * index; count++)
            take(regions[index], PH_KIB);
    }
    for (size_t index = 0; index < MANY; index++)
        destroy(regions[index]);
    assert_int_equal(ph_load(&space->small_bytes), 0);
}

ISOLATED_TEST(a_long_lived_region_reuses_what_is_freed) {
    struct ph_region *region = create();
    static char *blocks[1000];
    for (size_t count = 0; count < 100 * COUNT(blocks); count++) {
        char **place = &blocks[count * 7 % COUNT(blocks)];
        if (*place)
            release(*place);
        *place = take(region, 1000);
    }
    assert_in_range(ph_region_bytes(region), 1000 * COUNT(blocks), 1500 * COUNT(blocks));
}

static void *leave_a_block(void *unused) {
    (void)unused;
    return allocate(100);
}

ISOLATED_TEST(a_region_never_takes_over_the_span_of_a_thread_that_has_ended) {
    struct ph_region *region = create();
    on_own_thread(leave_a_block, NULL);
    take(region, 100);
    destroy(region);
    assert_int_equal(count_heap().allocated_blocks, 1);
}

ISOLATED_TEST(other_threads_caches_forget_a_dead_regions_blocks) {
    struct ph_region *region = create();
    struct ph_cache *first = ph_thread_cache;
    release(take(region, 100));
    become_new_thread();
    destroy(region);
    assert_int_equal(count_heap().cached_blocks, 0);
    assert_ptr_equal(create(), region);
    const char *block = take(region, 100);
    become_thread(first);
    assert_ptr_not_equal(take(region, 100), block);
}

ISOLATED_TEST(regions_and_malloc_share_the_limit) {
    ph_options.limit = 16 * PH_MIB;
    void *ordinary = allocate(8 * PH_MIB);
    for (size_t size = 256; size <= PH_MIB; size *= 64) {
        struct ph_region *region = create();
        size_t bytes = 0;
        while (ph_region_allocate(region, size, 1, false))
            bytes += size;
        assert_int_equal(errno, ENOMEM);
        assert_in_range(bytes, 7 * PH_MIB, 8 * PH_MIB);
        assert_null(try_allocate(2 * PH_MIB));
        destroy(region);
        release(allocate(7 * PH_MIB));
    }
    release(ordinary);
    check_that_nothing_is_left();
}

/* Passes whichever calls are refused. */
static void tell_story(void) {
    struct ph_region *region = ph_region_create();
    if (!region)
        return;
    const bool is_routed = ph_route_to_region(region);
    char *block = NULL;
    for (size_t size = 100; size < 40 * PH_MIB; size *= 4) {
        errno = 0;
        char *next = block       ? ph_heap_reallocate(block, size)
                     : is_routed ? try_allocate(size)
                                 : ph_region_allocate(region, size, 1, false);
        REQUIRE(next ? !block || *next == 1 : errno == ENOMEM);
        block = next ? next : block;
        REQUIRE(!block || ph_region_at(memset(block, 1, 1)) == region);
        ph_region_allocate(region, size, 1, false); /* so that it must move */
    }
    destroy(region);
}

static void survive(void *was_refused) {
    tell_story();
    *(bool *)was_refused = kernel.refusals;
    kernel_fail(0, 0);
    serve_requests(1);
    assert_int_equal(count_heap().allocated_blocks, 0);
}

ISOLATED_TEST(any_system_call_may_be_refused) {
    bool *was_refused = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    size_t skip = 0;
    do {
        kernel_fail(skip, SIZE_MAX);
        assert_true(passes_in_child(survive, was_refused));
        kernel_fail(skip++, 1);
        assert_true(passes_in_child(survive, was_refused));
    } while (*was_refused);
    assert_true(skip > 5);
}

static void resize(void *block) {
    ph_heap_reallocate(block, 5000);
}

ISOLATED_TEST(a_block_that_died_with_its_region_is_not_freed_again) {
    struct ph_region *region = create();
    char *block = take(region, 100);
    destroy(region);
    assert_aborts(release, block, "already free");
    assert_aborts(resize, block, "already free");
}

ISOLATED_TEST(a_double_free_in_a_region_is_caught) {
    char *block = take(create(), 100);
    release(block);
    assert_aborts(release, block, "already free");
}

ISOLATED_TEST(strict_checks_hold_in_a_region) {
    start_strict_checks();
    struct ph_region *region = create();
    char *first = take(region, 100), *second = take(region, 100), *third = take(region, 100);
    release(first);
    release(second);
    assert_aborts(release, first, "already free");
    assert_aborts(resize, first, "already free");
    assert_aborts(release, third + 16, "not the start");
}
