#include "lib/heap/block.h"
#include "lib/heap/span/walk.h"
#include "tests/heap/support/calls.h"
#include "tests/heap/support/choices.h"
#include "tests/heap/support/isolate.h"

#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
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

ISOLATED_TEST(a_free_repeated_after_another_class_has_needed_a_span_is_caught) {
    void *block = allocate(4 * PH_KIB);
    release(block);
    allocate(100);
    assert_aborts(release, block, ALREADY_FREE);
}

ISOLATED_TEST(a_free_repeated_much_later_is_caught_when_the_bitmap_sees_it) {
    const struct batch batch = allocate_batch(32, 40 * 32UL);
    for (size_t index = 0; index < batch.count; index += 2)
        release(batch.blocks[index]);
    assert_aborts(release_and_trim, batch.blocks[0], ALREADY_FREE);
    ph_heap_trim(0);
    assert_aborts(release, batch.blocks[0], ALREADY_FREE);
    assert_aborts(release_remotely_and_trim, batch.blocks[0], ALREADY_FREE);

    become_new_thread();
    release(batch.blocks[1]);
    assert_aborts(release, batch.blocks[1], ALREADY_FREE);
}

ISOLATED_TEST(an_interior_pointer_is_caught_at_the_call) {
    for (size_t index = 0; index < COUNT(sizes); index++) {
        char *block = allocate(sizes[index]);
        for (size_t frees = 0; frees <= PH_RECENT_FREES; frees += PH_RECENT_FREES) {
            assert_aborts(release, block + 16, NOT_A_BLOCK);
            assert_aborts(release, block + sizes[index] / 2, NOT_A_BLOCK);
            assert_aborts(resize, block + sizes[index] - 1, NOT_A_BLOCK);
            for (size_t count = 0; count < PH_RECENT_FREES; count++)
                release(allocate(sizes[index]));
        }
    }
}

/* The checks end in abort(), which this turns into a result. None of them holds a lock. */
static sigjmp_buf after_abort;

static void survive_abort(int signal_number) {
    siglongjmp(after_abort, signal_number);
}

static bool is_refused(void (*call)(void *), void *block) {
    if (sigsetjmp(after_abort, true)) {
        ph_skips_locking = false;
        return true;
    }
    call(block);
    return false;
}

/* One class's blocks, as a program knows them. */
struct history {
    size_t size;
    void *held[600];
    size_t held_count;
    void *recent[PH_RECENT_FREES]; /* the last to be freed, or NULL for one allocated since */
    size_t frees;
};

static void take_one(struct history *history) {
    void *block = history->held[history->held_count++] =
        ph_allocate((struct ph_heap_destination){.space = space}, history->size, 1, 0);
    for (size_t index = 0; index < PH_RECENT_FREES; index++)
        if (history->recent[index] == block)
            history->recent[index] = NULL;
}

static void give_one(struct history *history, size_t index) {
    release(history->recent[history->frees++ % PH_RECENT_FREES] = history->held[index]);
    history->held[index] = history->held[--history->held_count];
}

/* Makes a bin fill, flush, deepen, close and open again. Returns how many bad calls got through. */
static size_t play_with_class(size_t size, struct choices *choices) {
    struct history history = {.size = size};
    size_t missed = 0;
    for (size_t round = 0; round < 150; round++) {
        const bool frees = one_in(choices, 2);
        for (size_t left = 1 + choose(choices, one_in(choices, 4) ? 300 : 12); left; left--) {
            if (frees && history.held_count)
                give_one(&history, choose(choices, history.held_count));
            else if (!frees && history.held_count < COUNT(history.held))
                take_one(&history);
        }
        if (one_in(choices, 12))
            ph_cache_close(ph_thread_cache);
        for (size_t index = 0; index < PH_RECENT_FREES; index++)
            if (history.recent[index])
                missed += !is_refused(one_in(choices, 2) ? release : resize, history.recent[index]);
    }
    return missed;
}

ISOLATED_TEST(each_of_the_last_eight_frees_of_a_class_is_caught_whatever_came_before) {
    static const size_t class_sizes[] = {16, 48, 320, 1024, 4096, 11 * PH_KIB, 96 * PH_KIB};
    struct choices choices = {.seed = 1};
    REQUIRE(signal(SIGABRT, survive_abort) != SIG_ERR);
    const int log = dup(STDERR_FILENO);
    REQUIRE(dup2(open("/dev/null", O_WRONLY), STDERR_FILENO) == STDERR_FILENO);
    size_t missed = 0;
    for (size_t index = 0; index < COUNT(class_sizes); index++)
        missed += play_with_class(class_sizes[index], &choices);
    REQUIRE(dup2(log, STDERR_FILENO) == STDERR_FILENO && signal(SIGABRT, SIG_DFL) != SIG_ERR);
    assert_int_equal(missed, 0);
    check_heap();
}

ISOLATED_TEST(strict_checks_catch_every_misuse_at_the_call) {
    static void (*const calls[])(void *) = {release, measure, resize};
    start_strict_checks();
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
    const struct ph_run_info *span = record_of(allocate(48));
    char *tail = ph_span_block(space, span, ph_span_class(span)->span_blocks);
    assert_int_equal(run_of(tail), span->first);
    for (size_t count = 0; count < PH_RECENT_FREES; count++)
        release(allocate(48));
    assert_aborts(release, tail, NOT_A_BLOCK);
    assert_aborts(release_remotely_and_trim, tail, NOT_A_BLOCK);
    start_strict_checks();
    assert_aborts(release, tail, NOT_A_BLOCK);
}

/* Covers every write to a freed block, and every overrun that stays in mapped memory. */
static void overwrite_every_slice(int byte) {
    for (struct ph_run run = {0}; ph_walk_next_run(space, &run);)
        if (run.tag != PH_TAG_UNMAPPED)
            memset(ph_slice_address(space, run.first), byte, ph_slice_bytes(run.length));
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
        overwrite_every_slice(round % 2 ? 0 : 0xff);
        assert_int_equal(check_heap().count, live);
        ph_heap_trim(PH_MIB);
    }
    release_everything();
    assert_int_equal(check_heap().count, 0);
}
