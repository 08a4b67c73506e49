#include "lib/heap/span/large.h"
#include "lib/heap/upkeep.h"
#include "policies/heap/trim.h"
#include "tests/heap/support/calls.h"
#include "tests/heap/support/isolate.h"

#define SPIKE (64 * PH_MIB)

static void spike(size_t size) {
    release_batch(allocate_batch(size, SPIKE));
    check_heap();
}

ISOLATED_TEST(a_spike_goes_back_at_once_whatever_its_blocks) {
    const size_t sizes[] = {256, 5000, 100 * PH_KIB, 3 * PH_MIB, SPIKE};
    for (size_t index = 0; index < COUNT(sizes); index++) {
        spike(sizes[index]);
        assert_in_range(heap_resident_bytes(), 0, 4 * PH_RETAIN_BASE);
        kernel.now += 3600 * PH_SECOND;
    }
}

static void *request_purge(void *unused) {
    ph_upkeep(space);
    return unused;
}

/* Statistics, fork, pauses and commits all take the purge lock in this way. */
ISOLATED_TEST(a_purge_that_finds_every_lock_held_is_done_by_their_holder) {
    void *block = allocate_dirty(SPIKE);
    const size_t releases = kernel.releases;
    ph_lock_allocator();
    ph_large_free(space, run_of(block));
    on_own_thread(request_purge, NULL);
    assert_int_equal(kernel.releases, releases);
    ph_unlock_allocator();
    assert_in_range(heap_resident_bytes(), 0, MIN_RETAINED);
    check_heap();
}

ISOLATED_TEST(a_swing_within_the_budget_makes_no_system_call) {
    release_batch(allocate_batch(PH_KIB, PH_RETAIN_BASE / 4));
    const size_t calls = kernel.calls;
    for (int swing = 0; swing < 10; swing++)
        release_batch(allocate_batch(PH_KIB, PH_RETAIN_BASE / 8));
    assert_int_equal(kernel.calls, calls);
}

static void cycle(size_t size) {
    for (int swing = 0; swing < 6; swing++)
        spike(size);
}

ISOLATED_TEST(a_few_swings_are_not_kept) {
    for (int swing = 0; swing < 3; swing++)
        spike(PH_MIB);
    assert_in_range(heap_resident_bytes(), 0, MIN_RETAINED);
}

ISOLATED_TEST(a_repeated_swing_is_kept_where_the_kernel_can_take_it) {
    cycle(PH_KIB);
    const size_t released = count_heap().released_bytes;
    spike(PH_KIB);
    assert_int_equal(count_heap().released_bytes, released);
    assert_in_range(count_heap().lazy_bytes, SPIKE - 2 * MIN_RETAINED, SPIKE);

    kernel.is_short_of_memory = true;
    spike(PH_KIB);
    assert_in_range(heap_resident_bytes(), 0, SPIKE / 4);
}

ISOLATED_TEST(a_kernel_that_has_no_lazy_release_gets_the_pages_at_once) {
    kernel.refuses_lazy_release = true;
    cycle(PH_MIB);
    assert_int_not_equal(kernel.lazy_releases, 0);
    assert_in_range(heap_resident_bytes(), 0, MIN_RETAINED);
}

ISOLATED_TEST(so_does_an_old_kernel_which_could_lose_a_direct_read_into_lazy_pages) {
    kernel.lacks_populate = true;
    cycle(PH_MIB);
    assert_int_equal(count_heap().lazy_bytes, 0);
    assert_in_range(heap_resident_bytes(), 0, MIN_RETAINED);
}

ISOLATED_TEST(a_very_large_block_is_not_kept_however_often_it_is_used) {
    cycle(PH_RETAIN_MAX_BLOCK);
    assert_in_range(heap_resident_bytes(), 0, 4 * PH_RETAIN_BASE);
}

ISOLATED_TEST(with_a_size_to_retain_any_block_stays_from_its_second_use) {
    ph_options.retain = 2 * SPIKE;
    spike(SPIKE);
    spike(SPIKE);
    assert_in_range(heap_resident_bytes(), SPIKE - 4 * PH_MIB, 2 * SPIKE);
    assert_int_equal(count_heap().lazy_bytes, 0);
}

static void require_return_within_10_seconds(size_t size, uint64_t period) {
    cycle(PH_MIB);
    release(allocate(size));
    assert_in_range(heap_resident_bytes(), SPIKE / 2, 2 * SPIKE);
    for (uint64_t time = 0; time < 10 * PH_SECOND; time += period) {
        kernel.now += period;
        release(allocate_dirty(size));
    }
    assert_in_range(heap_resident_bytes(), 0, 4 * size + PH_MIB);
    check_heap();
}

ISOLATED_TEST(work_that_the_cache_serves_gives_retained_memory_back) {
    kernel.threads_are_running = true;
    require_return_within_10_seconds(64, PH_SECOND);
    require_return_within_10_seconds(64, PH_MILLISECOND / 10);
}

ISOLATED_TEST(so_does_that_of_a_thread_which_had_no_part_in_the_job) {
    kernel.threads_are_running = true;
    struct ph_cache *bystander = become_new_thread();
    for (int call = 0; call < 10000; call++)
        release(allocate(64));
    become_new_thread();
    cycle(PH_MIB);
    become_thread(bystander);
    for (int second = 0; second < 10; second++) {
        kernel.now += PH_SECOND;
        release(allocate(64));
    }
    assert_in_range(heap_resident_bytes(), 0, PH_MIB);
}

ISOLATED_TEST(a_health_check_with_a_large_buffer_gives_it_back_too) {
    require_return_within_10_seconds(300 * PH_KIB, 100 * PH_MILLISECOND);
}

ISOLATED_TEST(memory_pressure_takes_away_the_gaps_that_a_large_heap_keeps) {
    allocate(8 * SPIKE);
    thin_out(allocate_batch(PH_KIB, SPIKE), 64);
    kernel.now += PH_RETAIN_DECAY_STEP;
    ph_upkeep(space);
    assert_in_range(heap_resident_bytes(), SPIKE, 2 * SPIKE);

    kernel.is_short_of_memory = true;
    *space->pressure.page = 0;
    kernel.now += PH_RETAIN_DECAY_STEP;
    ph_upkeep(space);
    const size_t pinned = SPIKE / PH_SLICE_SIZE * (size_t)getpagesize();
    assert_in_range(heap_resident_bytes(), 0, pinned + MIN_RETAINED);
    assert_int_not_equal(count_heap().shortages, 0);
    check_heap();
}

ISOLATED_TEST(a_trim_after_each_request_soon_makes_no_system_call_yet_bounds_memory) {
    for (int request = 0; request < 2 * PH_TRIMS_PER_SECOND; request++) {
        release(allocate_dirty(PH_KIB));
        const size_t calls = kernel.calls;
        const bool released = ph_heap_trim_at_pace(0);
        assert_true(request >= PH_TRIMS_PER_SECOND || released);
        assert_true(request <= PH_TRIMS_PER_SECOND || kernel.calls == calls);
    }
    for (int swing = 0; swing < 10; swing++)
        release(allocate_dirty(2 * PH_TRIM_SLACK));
    assert_true(ph_heap_trim_at_pace(0));
    assert_int_equal(heap_resident_bytes(), 0);
}

ISOLATED_TEST(empty_pages_go_back_from_between_survivors) {
    const struct batch batch = allocate_batch(PH_KIB, 2 * SPIKE);
    thin_out(batch, 16);
    const size_t pinned = 2 * SPIKE / ph_max(16 * PH_KIB / (size_t)getpagesize(), 1);
    assert_in_range(heap_resident_bytes(), pinned, pinned + MIN_RETAINED);
    check_heap();
    ph_heap_trim(0);
    assert_int_equal(heap_resident_bytes(), pinned);
    release_batch(batch);
}

ISOLATED_TEST(pages_go_back_however_few_the_survivors) {
    /* Each pass leaves a block in every span, and only the last empties many pages. */
    const struct batch batch = allocate_batch(128, 2 * SPIKE);
    thin_out(batch, 32);
    thin_out(batch, 512);
    const size_t pinned = batch.count / 512 * (size_t)getpagesize();
    assert_in_range(heap_resident_bytes(), 0, pinned + MIN_RETAINED);
    check_heap();
}

ISOLATED_TEST(the_retain_option_bounds_what_is_kept) {
    for (size_t retain = 0; retain <= 16 * PH_MIB; retain += 8 * PH_MIB) {
        ph_options.retain = retain;
        cycle(PH_MIB);
        assert_in_range(heap_resident_bytes(), retain / 2, retain);
        assert_in_range(count_heap().cushion_bytes, 0, retain);
    }
}

ISOLATED_TEST(trimming_keeps_what_it_is_told_to_and_says_whether_it_released_any) {
    allocate(SPIKE); /* so that the heap hardly shrinks */
    release_batch(allocate_batch(PH_KIB, 6 * PH_MIB));
    assert_true(ph_heap_trim(4 * PH_MIB));
    assert_in_range(heap_resident_bytes(), 1, 4 * PH_MIB);
    assert_true(ph_heap_trim(0));
    assert_int_equal(heap_resident_bytes(), 0);
    assert_int_equal(count_heap().retained_bytes, 0);
    assert_false(ph_heap_trim(0));
    check_heap();
}

ISOLATED_TEST(the_oldest_extent_is_released_first) {
    char *older = allocate_dirty(PH_MIB);
    allocate(PH_MIB);
    char *newer = allocate_dirty(PH_MIB);
    release(older);
    release(newer);
    ph_heap_trim(PH_MIB * 3 / 2);
    assert_int_equal(resident_bytes(newer, PH_MIB), PH_MIB);
    assert_in_range(resident_bytes(older, PH_MIB), 0, PH_MIB / 2);
}

ISOLATED_TEST(locked_pages_are_replaced_or_else_not_taken_for_clean) {
    kernel.locks_pages = true;
    const struct batch batch = allocate_batch(32 * PH_KIB, PH_MIB);
    thin_out(batch, 2);
    ph_heap_trim(0);
    check_heap();
    for (size_t index = 0; index < batch.count; index++)
        assert_true(reads_as_zero(ph_heap_allocate_zeroed(32 * PH_KIB), 32 * PH_KIB));

    char *large = allocate_dirty(4 * PH_MIB);
    release(large);
    ph_heap_trim(0);
    assert_int_equal(resident_bytes(large, 4 * PH_MIB), 0);
    check_heap();
}

ISOLATED_TEST(a_large_block_that_comes_and_goes_settles_in_one_place) {
    for (int round = 0; round < 50; round++)
        release(allocate(200 * PH_MIB));
    assert_in_range(ph_slice_bytes(ph_slice_count(space)), 200 * PH_MIB, 300 * PH_MIB);
}

ISOLATED_TEST(threads_that_take_turns_fill_the_spans_that_earlier_ones_left_half_empty) {
    enum { THREADS = 40, SURVIVOR_PERIOD = 50, JOB_BYTES = 2 * PH_MIB };
    for (int thread = 0; thread < THREADS; thread++) {
        become_new_thread();
        const struct batch batch = allocate_batch(64, JOB_BYTES);
        thin_out(batch, SURVIVOR_PERIOD);
        free(batch.blocks);
        kernel.now += 2 * PH_MILLISECOND; /* so that earlier threads count as quiet */
    }
    assert_in_range(ph_slice_bytes(ph_load(&space->taken_slices)), JOB_BYTES,
                    THREADS * JOB_BYTES / 4);
    check_heap();
}
