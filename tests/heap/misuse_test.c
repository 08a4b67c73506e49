#include "lib/heap/walk.h"
#include "tests/heap/support/calls.h"
#include "tests/heap/support/isolate.h"

#include <string.h>

#define ALREADY_FREE "already free"
#define NOT_A_BLOCK "not the start of a block"

static const size_t sizes[] = {32, 1000, 40 * PH_KIB, PH_CLASS_MAX_SIZE, PH_MIB};

static void release_and_trim(void *block) {
    release(block);
    ph_heap_trim(0);
}

static void release_remotely_and_trim(void *block) {
    become_new_thread();
    release_and_trim(block);
}

static void measure(void *block) {
    ph_heap_usable_size(block);
}

static void resize(void *block) {
    ph_heap_reallocate(block, 24);
}

ISOLATED_TEST(a_free_repeated_at_once_is_caught_at_once) {
    for (size_t index = 0; index < COUNT(sizes); index++) {
        void *block = allocate(sizes[index]);
        release(block);
        assert_aborts(release, block, ALREADY_FREE);
    }
}

ISOLATED_TEST(a_free_repeated_later_is_caught_when_the_bitmap_sees_it) {
    const struct batch batch = allocate_batch(32, 4 * 32UL);
    release(batch.blocks[0]);
    release(batch.blocks[2]);
    assert_aborts(release_and_trim, batch.blocks[0], ALREADY_FREE);
    ph_heap_trim(0);
    assert_aborts(release_and_trim, batch.blocks[0], ALREADY_FREE);
    assert_aborts(release_remotely_and_trim, batch.blocks[0], ALREADY_FREE);

    become_new_thread();
    release(batch.blocks[1]);
    assert_aborts(release, batch.blocks[1], ALREADY_FREE);
}

ISOLATED_TEST(an_interior_pointer_is_caught_before_it_reaches_a_bitmap) {
    for (size_t index = 0; index < COUNT(sizes); index++) {
        char *block = allocate(sizes[index]);
        assert_aborts(release_and_trim, block + 16, NOT_A_BLOCK);
        assert_aborts(release_remotely_and_trim, block + sizes[index] - 1, NOT_A_BLOCK);
    }
}

ISOLATED_TEST(strict_checks_catch_every_misuse_at_the_call) {
    static void (*const calls[])(void *) = {release, measure, resize};
    ph_options.checks = PH_CHECKS_STRICT;
    for (size_t index = 0; index < COUNT(sizes); index++) {
        const struct batch batch = allocate_batch(sizes[index], 3 * sizes[index]);
        release(batch.blocks[1]);
        become_new_thread();
        release(batch.blocks[2]);
        for (size_t call = 0; call < COUNT(calls); call++) {
            assert_aborts(calls[call], batch.blocks[0] + 16, NOT_A_BLOCK);
            assert_aborts(calls[call], batch.blocks[1], ALREADY_FREE);
            assert_aborts(calls[call], batch.blocks[2], ALREADY_FREE);
            assert_aborts(calls[call], frontier() - 16, "invalid pointer");
        }
    }
}

ISOLATED_TEST(the_tail_of_a_span_is_not_taken_for_a_block) {
    const struct ph_record *span = record_of(allocate(48));
    char *tail = ph_span_block(space, span, ph_span_class(span)->span_blocks);
    assert_int_equal(run_of(tail), span->first);
    assert_aborts(release_and_trim, tail, "invalid pointer");
    assert_aborts(release_remotely_and_trim, tail, "invalid pointer");
    ph_options.checks = PH_CHECKS_STRICT;
    ph_heap_configure();
    assert_aborts(release, tail, "invalid pointer");
}

/* Covers every write to a freed block, and every overrun that stays in mapped memory. */
static void overwrite_every_slot(int byte) {
    for (struct ph_run run = {0}; ph_walk_next_run(space, &run);)
        if (run.tag != PH_TAG_UNMAPPED)
            memset(ph_slot_address(space, run.first), byte, ph_slot_bytes(run.length));
}

ISOLATED_TEST(stray_writes_never_reach_the_allocators_state) {
    excuses.stray_writes = true;
    struct ph_cache *threads[] = {become_new_thread(), become_new_thread()};
    size_t live = 0;
    for (size_t round = 0; round < 4; round++) {
        for (size_t index = 0; index < COUNT(sizes); index++) {
            become_thread(threads[0]);
            const struct batch batch = allocate_batch(sizes[index], 2 * PH_MIB);
            become_thread(threads[round % 2]);
            thin_out(batch, 4);
            live += (batch.count + 3) / 4;
            free(batch.blocks);
        }
        overwrite_every_slot(round % 2 ? 0 : 0xff);
        assert_int_equal(check_heap().count, live);
        ph_heap_trim(PH_MIB);
    }
    release_everything();
    assert_int_equal(check_heap().count, 0);
}
