/*
 * A freeing thread sets bits in the span's remote bitmap, then that word's bit in `remote_words`.
 * The thread that makes `remote_words` non-zero pushes the span on its owner's queue, so a span is
 * in one queue at most. A drain clears `remote_words` and then the words. All of this is
 * sequentially consistent, so either the drain sees a thread's bits, or that thread sees that it
 * must queue the span again.
 *
 * Once a thread has set its bits, the span may be drained, emptied and reused at any moment. A span
 * may also change owner while it is queued. So an entry may be stale or in the wrong queue. That is
 * harmless: run infos and arenas are never destroyed, and a drain forwards another arena's span.
 */
#include "lib/heap/span/remote_free.h"

#include "lib/heap/span/span_lists.h"

static void enqueue(struct ph_arena *owner, struct ph_run_info *info, ph_slice first,
                    uint8_t slices, uint64_t words) {
    if ((atomic_load(&info->remote_words) & words) == words ||
        atomic_fetch_or(&info->remote_words, words) != 0)
        return;
    /* The span may now be empty. Counting it as idle makes a purge drain the queue in time. */
    info->queued_slices = slices;
    ph_arena_add_idle(owner, ph_slice_bytes(slices));
    info->next_in_queue = atomic_load(&owner->remote_queue);
    for (ph_slice head = info->next_in_queue;
         !atomic_compare_exchange_weak(&owner->remote_queue, &head, first);)
        info->next_in_queue = head;
}

void ph_remote_free(const struct ph_space *space, ph_slice first, const struct ph_class *size_class,
                    size_t word, uint64_t bits) {
    struct ph_run_info *span = ph_run_info(space, first);
    _Atomic uint64_t *remote = ph_remote_word(space, first, word);

    /* The owner is read while the blocks being freed still keep the span alive. */
    struct ph_arena *owner = atomic_load(&span->owner);
    const uint64_t repeated = owner ? atomic_load(remote) & bits : bits;
    if (PH_UNLIKELY(repeated))
        ph_abort_not_live(ph_slice_address(space, first) +
                          (word * PH_WORD_BITS + ph_lowest_bit(repeated)) * size_class->size);
    ph_note_change(space, span, first);
    atomic_fetch_or(remote, bits);
    enqueue(owner, span, first, (uint8_t)size_class->span_slices, ph_bit(word));
}

static void merge(struct ph_arena *arena, struct ph_run_info *span, uint64_t words) {
    const size_t used_before = span->used;
    PH_FOR_EACH_BIT (word, words) {
        const uint64_t bits = atomic_exchange(ph_remote_word(arena->space, span->first, word), 0);
        ph_span_free_bits(arena->space, span, span->first, word, bits, ph_count_bits(bits));
    }
    if (span->used != used_before)
        ph_span_note_frees(arena, span);
}

void ph_remote_drain(struct ph_arena *arena) {
    ph_assert_held(&arena->lock);
    if (!atomic_load(&arena->remote_queue))
        return;
    size_t drained = 0;
    for (ph_slice next = atomic_exchange(&arena->remote_queue, 0); next;) {
        const ph_slice first = next;
        struct ph_run_info *info = ph_run_info(arena->space, first);
        /* Another thread may overwrite these two fields as soon as `remote_words` is zero. */
        const uint8_t slices = info->queued_slices;
        next = info->next_in_queue;
        drained += slices;

        const uint64_t words = atomic_exchange(&info->remote_words, 0);
        struct ph_arena *owner = atomic_load(&info->owner);
        if (owner == arena)
            merge(arena, info, words);
        else if (owner)
            enqueue(owner, info, first, slices, words);
    }
    ph_arena_add_idle(arena, -ph_slice_bytes(drained));
}
