/* An incremental table that is synced in steps, against a model and a freshly built table. */
#include "lib/gc/sweep.h"
#include "lib/heap/heap.h"
#include "lib/heap/managed.h"
#include "lib/mark/table_sync.h"
#include "tests/heap/support/choices.h"
#include "tests/heap/support/isolate.h"

#include <pthread.h>

enum { BLOCKS = 3000, EVERY_KIND = (1 << PH_KINDS) - 1 };

static struct ph_space *const space = &ph_primary_space;
static struct ph_mark_table incremental, fresh;
static struct choices choices;

static struct block {
    char *start;
    size_t size;
    /* A new block may have the colour of an old one in its place. */
    enum { EITHER, UNREACHED, MARKED } colour;
} blocks[BLOCKS];

/* The heap. */

/* Sizes drift, so that whole spans empty and are given to other classes and kinds. */
static size_t usual_size = 100;

static size_t any_size(void) {
    if (one_in(&choices, 60))
        return 1 + choose(&choices, one_in(&choices, 10) ? 5 * PH_MIB : 2 * PH_CLASS_MAX_SIZE);
    return 1 + usual_size + choose(&choices, usual_size / 4 + 1);
}

static void release(struct block *block) {
    if (block->start && !ph_heap_free_cached(block->start))
        ph_heap_free(block->start);
    *block = (struct block){0};
}

static void replace(struct block *block) {
    const size_t size = any_size();
    char *start;
    if (block->start && one_in(&choices, block->size > PH_CLASS_MAX_SIZE ? 2 : 10)) {
        start = ph_heap_reallocate(block->start, size + choose(&choices, block->size));
    } else {
        release(block);
        const size_t alignment = one_in(&choices, 50) ? (size_t)16 << choose(&choices, 15) : 16;
        start = ph_managed_allocate_slow((enum ph_kind)choose(&choices, PH_KIND_TYPED), size,
                                         alignment);
    }
    assert_non_null(start);
    *block = (struct block){start, size, start == block->start ? block->colour : EITHER};
}

/* These blocks go back through the remote-free queue. */
static void *release_elsewhere(void *first) {
    for (struct block *block = first; block < blocks + BLOCKS; block += 3)
        release(block);
    return NULL;
}

static void disturb_heap(void) {
    if (one_in(&choices, 4))
        usual_size = choose(&choices, (size_t)16 << choose(&choices, 12));
    const size_t count = choose(&choices, one_in(&choices, 5) ? BLOCKS : 30);
    struct block *first = &blocks[choose(&choices, BLOCKS - count)];
    const bool only_frees = one_in(&choices, 4);
    for (struct block *block = first; block < first + count; block++)
        (only_frees ? release : replace)(block);
    pthread_t thread;
    if (one_in(&choices, 15))
        assert_true(pthread_create(&thread, NULL, release_elsewhere, first) == 0 &&
                    pthread_join(thread, NULL) == 0);
    if (one_in(&choices, 10))
        ph_heap_trim(one_in(&choices, 2) ? 0 : SIZE_MAX);
}

/* The tables. */

static void draw_slice(void) {
    static size_t slice;
    slice = slice < incremental.slices ? slice : 0;
    ph_lock_allocator();
    assert_true(ph_mark_table_sync(&incremental, &slice, 1 + choose(&choices, 40)));
    ph_unlock_allocator();
}

static void complete_both(void) {
    ph_lock_allocator();
    ph_mark_table_clear(&fresh, space, EVERY_KIND, false);
    assert_true(ph_mark_table_sync_stopped(&incremental) && ph_mark_table_sync_stopped(&fresh));
    ph_unlock_allocator();
}

static void compare_slices(void) {
    assert_int_equal(incremental.slices, fresh.slices);
    for (size_t slice = 0; slice < incremental.slices; slice++) {
        const struct ph_mark_entry *a = ph_mark_entry(&incremental, slice);
        const struct ph_mark_entry *b = ph_mark_entry(&fresh, slice);
        assert_true(a->reciprocal == b->reciprocal && a->origin == b->origin && a->size == b->size);
        assert_true(a->words == b->words && a->lead == b->lead && a->kind == b->kind);
        assert_int_equal(a->has_pointers, b->has_pointers);
        assert_int_equal(
            a->word, ph_mark_entry(&incremental, a->words ? ph_mark_entry_first(a) : slice)->word);
    }
    assert_int_equal(incremental.pointer_free_bytes, fresh.pointer_free_bytes);
}

/* In the fresh table, every block that is in use is unreached. */
static void compare_runs(void) {
    bool *is_taken = new_array(incremental.words, sizeof *is_taken);
    is_taken[0] = true;
    size_t slice = 0;
    for (const struct ph_mark_entry *entry;
         (entry = ph_mark_table_next_run(&incremental, &slice));) {
        const struct ph_mark_entry *other = ph_mark_entry(&fresh, slice - 1);
        assert_int_equal(ph_mark_entry_size(&incremental, entry),
                         ph_mark_entry_size(&fresh, other));
        for (size_t word = 0; word < entry->words; word++) {
            const uint64_t known = ph_mark_words(&incremental.known, entry)[word];
            assert_int_equal(known, ph_mark_words(&fresh.unreached, other)[word]);
            assert_int_equal(ph_mark_words(&incremental.unreached, entry)[word] & ~known, 0);
            assert_true(entry->word + word < incremental.words && !is_taken[entry->word + word]);
            is_taken[entry->word + word] = true;
        }
    }
    free(is_taken);
}

static void check_colours(void) {
    for (struct block *block = blocks; block < blocks + BLOCKS; block++) {
        if (!block->start)
            continue;
        const bool is_unreached = ph_is_unreached(&incremental, block->start);
        assert_true(ph_is_unreached(&fresh, block->start + block->size - 1));
        assert_int_equal(ph_is_unreached(&incremental, block->start + block->size - 1),
                         is_unreached);
        assert_int_not_equal(block->colour, is_unreached ? MARKED : UNREACHED);
        block->colour = is_unreached ? UNREACHED : MARKED;
    }
}

static void mark_some(void) {
    for (struct block *block = blocks; block < blocks + BLOCKS; block++) {
        if (block->start && one_in(&choices, 2)) {
            ph_set_unreached(&incremental, block->start, false);
            block->colour = MARKED;
        }
    }
}

static void unmark_all(void) {
    size_t slice = 0;
    for (const struct ph_mark_entry *entry; (entry = ph_mark_table_next_run(&incremental, &slice));)
        ph_mark_table_unmark(&incremental, entry);
    for (struct block *block = blocks; block < blocks + BLOCKS; block++)
        block->colour = block->start ? UNREACHED : EITHER;
}

/* The heap goes on changing meanwhile, but the table is not synced. */
static void sweep(void) {
    /* The test's own libraries have blocks here too. */
    memset(incremental.unreached.data, 0, incremental.words * sizeof(uint64_t));
    for (struct block *block = blocks; block < blocks + BLOCKS; block++) {
        if (block->colour == UNREACHED) {
            ph_set_unreached(&incremental, block->start, true);
            *block = (struct block){0};
        }
    }
    struct ph_sweep progress = {.table = &incremental};
    while (ph_sweep_step(&progress, 200, SIZE_MAX))
        disturb_heap();
}

static void follow_heap(void *seed) {
    choices.seed = (uintptr_t)seed << 32;
    ph_mark_table_clear(&incremental, space, EVERY_KIND, true);
    for (int round = 0; round < 120; round++) {
        for (size_t left = choose(&choices, 8); left > 0; left--) {
            disturb_heap();
            draw_slice();
        }
        complete_both();
        compare_slices();
        compare_runs();
        check_colours();
        if (one_in(&choices, 6))
            unmark_all();
        mark_some();
        if (one_in(&choices, 4))
            sweep();
    }
}

ISOLATED_TEST(an_incremental_table_equals_a_fresh_one_and_blocks_keep_their_colours) {
    for (uintptr_t seed = 0; seed < 6; seed++)
        assert_true(passes_in_child(follow_heap, (void *)seed));
}
