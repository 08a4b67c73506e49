#include "lib/heap/allocate.h"
#include "lib/heap/span/arena.h"
#include "lib/heap/span/remote_free.h"
#include "lib/heap/span/span_lists.h"
#include "tests/heap/support/calls.h"
#include "tests/heap/support/isolate.h"

enum { SIZE = 128 };

static struct ph_cache *owner, *other;

static struct batch allocate_for_other(size_t bytes) {
    other = become_new_thread();
    owner = become_new_thread();
    const struct batch batch = allocate_batch(SIZE, bytes);
    ph_cache_close(owner);
    become_thread(other);
    return batch;
}

ISOLATED_TEST(remote_frees_queue_their_span_once_and_wait_to_be_drained) {
    const struct batch batch = allocate_for_other(PH_SLICE_SIZE);
    const struct ph_run_info *span = record_of(batch.blocks[0]);
    thin_out(batch, 2);
    ph_cache_close(other);
    assert_int_equal(owner->arena->remote_queue, span->first);
    assert_int_equal(span->next_in_queue, 0);
    assert_int_equal(span->used, batch.count);
    assert_int_equal(count_heap().remote_frees, batch.count / 2);
    assert_int_equal(check_heap().count, batch.count / 2);

    WITH_ALLOCATOR_LOCKS(ph_remote_drain(owner->arena));
    assert_int_equal(owner->arena->remote_queue, 0);
    assert_int_equal(span->used, batch.count / 2);
    assert_int_equal(check_heap().count, batch.count / 2);
}

ISOLATED_TEST(frees_follow_a_span_that_changes_owner_while_they_wait) {
    const struct batch batch = allocate_for_other(PH_SLICE_SIZE / 2);
    struct ph_run_info *span = record_of(batch.blocks[0]);
    release(batch.blocks[0]);
    ph_cache_close(other);
    WITH_ALLOCATOR_LOCKS(ph_span_disown(owner->arena, span));
    WITH_ALLOCATOR_LOCKS(ph_span_adopt(other->arena, span));

    WITH_ALLOCATOR_LOCKS(ph_remote_drain(owner->arena));
    assert_int_equal(other->arena->remote_queue, span->first);
    check_heap();
    WITH_ALLOCATOR_LOCKS(ph_remote_drain(other->arena));
    assert_int_equal(span->used, batch.count - 1);
    check_heap();
}

ISOLATED_TEST(the_heap_does_not_grow_while_a_sleeper_has_half_empty_spans_of_the_class) {
    other = become_new_thread();
    owner = become_new_thread();
    thin_out(allocate_batch(2 * PH_KIB, 8 * PH_MIB), 2);
    ph_cache_close(owner);
    become_thread(other);
    const size_t high_water = space->high_water;
    allocate_batch(2 * PH_KIB, 3 * PH_MIB);
    assert_int_equal(space->high_water, high_water);
    check_heap();
}

/* Acts as a freeing thread that was delayed until a drain had taken its bits. */
static void enqueue_late(ph_slice first) {
    struct ph_run_info *record = ph_run_info(space, first);
    record->remote_words = UINT64_MAX;
    record->queued_slices = 1;
    record->next_in_queue = owner->arena->remote_queue;
    ph_arena_add_idle(owner->arena, PH_SLICE_SIZE);
    owner->arena->remote_queue = first;
}

ISOLATED_TEST(a_stale_queue_entry_is_harmless_whatever_the_slice_has_become) {
    static const size_t next_uses[] = {0, SIZE, 40 * PH_KIB, PH_MIB};
    const struct batch batch = allocate_for_other(SIZE);
    const ph_slice first = run_of(batch.blocks[0]);
    release_batch(batch);
    for (size_t index = 0; index < COUNT(next_uses); index++) {
        ph_heap_trim(0);
        void *block = next_uses[index] ? allocate(next_uses[index]) : NULL;
        assert_true(!block || run_of(block) == first);
        enqueue_late(first);
        check_heap();
        WITH_ALLOCATOR_LOCKS(ph_remote_drain(owner->arena));
        WITH_ALLOCATOR_LOCKS(ph_remote_drain(other->arena));
        assert_int_equal(ph_run_info(space, first)->remote_words, 0);
        assert_int_equal(check_heap().count, block != NULL);
        if (block)
            release(block);
    }
}

ISOLATED_TEST(a_producer_reuses_what_its_consumer_frees) {
    release_batch(allocate_for_other(PH_MIB));
    for (int round = 0; round < 50; round++) {
        become_thread(owner);
        const struct batch batch = allocate_batch(SIZE, PH_MIB);
        become_thread(other);
        release_batch(batch);
    }
    assert_in_range(ph_slice_bytes(space->high_water), 0, 4 * PH_MIB);
    check_heap();
}

/* As when a thread queues a free just before another takes the span over. */
ISOLATED_TEST(a_trim_finds_frees_that_were_queued_for_a_former_owner) {
    owner = become_new_thread();
    void *block = allocate(4 * PH_KIB);
    ph_cache_close(owner);
    struct ph_cache *taker = become_new_thread();
    assert_ptr_equal(ph_first_arena(space), taker->arena);
    release(block);
    ph_cache_close(taker);
    WITH_ALLOCATOR_LOCKS(ph_span_disown(owner->arena, record_of(block)));
    WITH_ALLOCATOR_LOCKS(ph_span_adopt(taker->arena, record_of(block)));
    ph_heap_trim(0);
    assert_int_equal(count_heap().spans, 0);
}

ISOLATED_TEST(no_thread_takes_a_span_of_samples_even_if_their_arena_seemed_abandoned) {
    struct ph_arena *_Atomic samples = NULL;
    ph_ensure_arena(&samples, space, PH_KIND_MANUAL, &ph_sample_role);
    ph_allocate((struct ph_heap_destination){space, PH_KIND_MANUAL, samples}, 512, 1, 0);
    assert_true(ph_arena_has_room(samples, ph_class_of(512)));
    samples->abandoned = true;
    assert_int_equal(ph_tag_at(space, allocate(512)), ph_class_of(512));
}

ISOLATED_TEST(memory_goes_back_to_the_system_while_its_owner_sleeps) {
    release_batch(allocate_for_other(4 * MIN_RETAINED));
    assert_in_range(heap_resident_bytes(), 0, MIN_RETAINED + PH_MIB);
    check_heap();
}

ISOLATED_TEST(a_thread_takes_a_sleeping_owners_idle_memory_before_the_heap_grows) {
    const size_t bytes = 4 * PH_MIB;
    release_batch(allocate_for_other(bytes));
    allocate_batch(2 * SIZE, bytes);
    assert_in_range(ph_slice_bytes(space->taken_slices), bytes, bytes * 3 / 2);
    check_heap();
}
