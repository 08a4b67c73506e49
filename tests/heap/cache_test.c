#include "lib/heap/span/arena.h"
#include "lib/heap/thread/cached_blocks.h"
#include "tests/heap/support/calls.h"
#include "tests/heap/support/isolate.h"

enum { SIZE = 64 };

static size_t depth_of(size_t size) {
    return ph_cache_depth(ph_thread_cache, ph_class_of(size));
}

static void swing(size_t size, size_t blocks, int times) {
    while (times--) {
        void **held = new_array(blocks, sizeof *held);
        for (size_t index = 0; index < blocks; index++)
            held[index] = allocate(size);
        for (size_t index = 0; index < blocks; index++)
            release(held[index]);
        free(held);
    }
}

static size_t slow_calls(void) {
    const struct ph_counters counters = count_heap();
    return counters.refills + counters.flushes;
}

ISOLATED_TEST(a_closed_bin_is_both_empty_and_full) {
    static struct ph_cache cache;
    for (size_t tag = 0; tag < PH_TAG_COUNT; tag++) {
        assert_null(ph_cache_pop(&cache, tag));
        assert_false(ph_bin_push_checked(&cache.bins, tag, 0, &cache));
    }
}

ISOLATED_TEST(the_block_freed_last_is_used_first) {
    swing(SIZE, 1, PH_RECENT_FREES);
    void *first = allocate(SIZE);
    void *second = allocate(SIZE);
    assert_true(ph_heap_free_cached(first));
    assert_false(ph_heap_free_cached(first));
    assert_true(ph_heap_free_cached(second));
    assert_ptr_equal(ph_heap_allocate_cached(SIZE), second);
    assert_ptr_equal(ph_heap_allocate_cached(SIZE), first);
}

ISOLATED_TEST(a_bin_opens_shallow_and_deepens_until_a_swing_takes_no_slow_path) {
    release(allocate(SIZE));
    assert_int_equal(depth_of(SIZE), ph_depth_initial(SIZE));
    const size_t blocks = 3 * ph_depth_default(SIZE);
    swing(SIZE, blocks, 10);
    const size_t before = slow_calls();
    swing(SIZE, blocks, 10);
    assert_int_equal(slow_calls(), before);
    check_heap();

    swing(SIZE, 10 * ph_depth_max(SIZE), 1);
    assert_int_equal(depth_of(SIZE), ph_depth_default(SIZE));
    check_heap();
}

ISOLATED_TEST(any_swing_that_the_greatest_depth_holds_takes_few_slow_paths) {
    become_new_thread();
    for (size_t size = 16; size <= SIZE; size *= 2) {
        for (size_t blocks = ph_depth_max(size) - 1; blocks > 200; blocks -= 199) {
            ph_cache_close(ph_thread_cache);
            swing(size, blocks, 20);
            const size_t before = slow_calls();
            swing(size, blocks, 10);
            assert_in_range(slow_calls() - before, 0, 10 * 6);
        }
    }
}

ISOLATED_TEST(a_batch_of_blocks_that_fill_spans_soon_takes_no_slow_path) {
    swing(PH_SLICE_SIZE, 100, 200);
    const size_t before = slow_calls();
    swing(PH_SLICE_SIZE, 100, 2);
    assert_int_equal(slow_calls(), before);
    check_heap();
}

#define THIN (18 * PH_KIB)

/* Leaves a dirty block of this size as the newest in its bin. */
static char *leave_cached(size_t size) {
    char *block = allocate_dirty(size);
    release(block);
    return block;
}

ISOLATED_TEST(a_class_with_no_span_borrows_only_from_the_next_few) {
    const char *near = leave_cached(THIN * 13 / 9);
    leave_cached(THIN * 14 / 9);
    assert_ptr_equal(allocate(THIN), near);
    while (ph_arena_has_room(ph_thread_cache->arena, record_of(near)->size_class) ||
           ph_cache_count(ph_thread_cache, record_of(near)->size_class))
        assert_ptr_equal(record_of(allocate(THIN)), record_of(near));
    assert_int_equal(ph_heap_usable_size(allocate(THIN)), THIN);
    check_heap();
}

ISOLATED_TEST(a_borrowed_block_is_zeroed_and_aligned_as_asked) {
    const char *cached = leave_cached(THIN);
    char *zeroed = ph_heap_allocate_zeroed(16 * PH_KIB);
    assert_ptr_equal(zeroed, cached);
    assert_true(reads_as_zero(zeroed, 16 * PH_KIB));
    release(zeroed);
    assert_int_equal(ph_heap_usable_size(ph_heap_allocate_aligned(16 * PH_KIB, 4 * PH_KIB)),
                     16 * PH_KIB);
    check_heap();
}

ISOLATED_TEST(a_block_that_creeps_up_borrows_none_that_it_would_leave_again) {
    char *block = allocate(5 * PH_KIB);
    leave_cached(11 * PH_KIB);
    block = ph_heap_reallocate(block, 5 * PH_KIB + 1);
    assert_ptr_equal(ph_heap_reallocate(block, 5 * PH_KIB + 2), block);
}

ISOLATED_TEST(a_busy_class_stops_borrowing) {
    leave_cached(THIN);
    swing(16 * PH_KIB, 1, 2000);
    assert_int_equal(ph_heap_usable_size(allocate(16 * PH_KIB)), 16 * PH_KIB);
}

ISOLATED_TEST(blocks_that_are_kept_waste_a_bounded_amount_by_borrowing) {
    size_t waste = 0;
    for (int block = 0; block < 2000; block++) {
        swing(THIN * 13 / 9, 3, 1);
        waste += ph_heap_usable_size(allocate(THIN)) - THIN;
    }
    assert_in_range(waste, 1, PH_MIB);
}

ISOLATED_TEST(an_idle_bin_gives_up_its_blocks_and_its_depth) {
    const size_t size = 256;
    swing(size, ph_depth_max(size), 10);
    swing(16, 20 * ph_depth_max(16), 100);
    assert_int_equal(ph_cache_count(ph_thread_cache, ph_class_of(size)), 0);
    assert_int_equal(depth_of(size), ph_depth_free(size));
    check_heap();
}

ISOLATED_TEST(the_stack_is_long_enough_for_every_segment_of_every_bin) {
    size_t entries = 2;
    for (size_t size_class = PH_CLASS_FIRST; size_class < PH_CLASS_END; size_class++) {
        const size_t size = ph_classes[size_class].size;
        entries += ph_depth_initial(size) + ph_depth_default(size) + ph_depth_max(size) +
                   3UL * PH_BIN_PADDING;
    }
    assert_in_range(entries, 1, PH_CACHE_ENTRIES);
}

ISOLATED_TEST(a_larger_block_is_cached_only_once_its_class_has_been_used_often) {
    for (size_t size = 8 * PH_KIB; size <= PH_CLASS_MAX_SIZE; size *= 2) {
        swing(size, 1, 4);
        assert_int_equal(count_heap().cached_blocks, 0);
        swing(size, 1, (int)(size / PH_BYTES_PER_MISS));
        const size_t calls = slow_calls();
        swing(size, 1, 100);
        assert_int_equal(slow_calls(), calls);
        ph_cache_close(ph_thread_cache);
    }
    check_heap();
}

ISOLATED_TEST(the_stack_has_room_for_every_class_however_greedy_the_others) {
    for (size_t size_class = PH_CLASS_FIRST; size_class < PH_CLASS_END; size_class++) {
        const size_t size = ph_classes[size_class].size;
        const size_t most = ph_min(ph_depth_max(size), 2 * PH_MIB / size);
        swing(size, 1, (int)(size / PH_BYTES_PER_MISS));
        for (size_t blocks = 1; blocks <= most; blocks += 1 + blocks / 2)
            swing(size, blocks, 3);
        /* This returns the bin's growth, but not its segment of the entries. */
        if (size <= PH_KIB)
            swing(size, 3 * most, 1);
        assert_int_not_equal(ph_cache_floor(ph_thread_cache, size_class), 0);
    }
    check_heap();
    assert_in_range(ph_thread_cache->entries_used, PH_CACHE_ENTRIES / 2, PH_CACHE_ENTRIES);
    assert_in_range(count_heap().cached_bytes, PH_MIB, PH_RETAIN_WHILE_BUSY);

    ph_cache_close(ph_thread_cache);
    assert_int_equal(count_heap().cached_blocks, 0);
    assert_int_equal(space->shared_cache_bytes, 0);
    assert_int_equal(check_heap().count, 0);
}

ISOLATED_TEST(a_walk_that_misses_a_block_in_mid_pop_reports_it_as_in_transit) {
    release(allocate(SIZE));
    struct ph_cached_bin bin = {0};
    assert_true(ph_next_cached_bin(space, &bin));
    const size_t count = ph_cache_count(bin.cache, bin.size_class);
    const void *second_newest = ph_bin_entry(bin, count - 2);
    assert_ptr_equal(ph_bin_entry(bin, count - 1), ph_cache_newest(bin.cache, bin.size_class));
    assert_null(ph_bin_entry(bin, count));

    ph_thread_cache->bins.top[bin.size_class]--; /* the first store of a pop */
    assert_null(ph_block_in_transit(bin));
    become_new_thread();
    assert_ptr_equal(ph_block_in_transit(bin), second_newest);
    for (size_t index = 0; index < count; index++)
        assert_ptr_not_equal(ph_bin_entry(bin, index), second_newest);
    assert_false(ph_next_cached_bin(space, &bin));
}

ISOLATED_TEST(strict_checks_take_up_earlier_blocks_and_use_the_cache) {
    void *early = allocate(SIZE);
    release(allocate(SIZE));
    start_strict_checks();
    assert_int_equal(check_heap().count, 1);
    release(early);
    swing(SIZE, 1000, 10);
    const size_t before = slow_calls();
    swing(SIZE, 1000, 2);
    assert_int_equal(slow_calls(), before);
    assert_null(ph_heap_allocate_cached(SIZE));
    assert_int_equal(check_heap().count, 0);
}
