/*
 * The freer sets bits in the span's remote bitmap, then that word's bit in `remote_words`. Whoever
 * makes `remote_words` non-zero pushes the slice on the owner's inbox, so it is in one at most. The
 * collector clears `remote_words` and then the words. All of this is sequentially consistent, so
 * either the collector sees a freer's bits, or the freer sees that it must post again.
 *
 * Once a freer has set its bits, the span may be collected, emptied and reused at any moment, and
 * a span may change owner while it waits. A late or misdirected post is therefore allowed, and
 * harmless: records and arenas are never destroyed, and the collector passes on what is not its
 * own.
 */
#include "lib/heap/span/remote_free.h"

#include "lib/heap/span/span_lists.h"

static void post(struct ph_arena *owner, struct ph_run_info *record, ph_slice first, uint8_t slices,
                 uint64_t words) {
    if ((atomic_load(&record->remote_words) & words) == words ||
        atomic_fetch_or(&record->remote_words, words) != 0)
        return;
    /* For all we know the span is now empty. Counting it as idle is what brings a purge round. */
    record->queued_slices = slices;
    ph_arena_add_idle(owner, ph_slice_bytes(slices));
    record->next_in_queue = atomic_load(&owner->remote_queue);
    for (ph_slice head = record->next_in_queue;
         !atomic_compare_exchange_weak(&owner->remote_queue, &head, first);)
        record->next_in_queue = head;
}

void ph_remote_free(const struct ph_space *space, ph_slice first, const struct ph_class *size_class,
                    size_t word, uint64_t bits) {
    struct ph_run_info *span = ph_run_info(space, first);
    _Atomic uint64_t *remote = ph_remote_word(space, first, word);

    /* Read while our blocks still keep the span alive. */
    struct ph_arena *owner = atomic_load(&span->owner);
    const uint64_t repeated = owner ? atomic_load(remote) & bits : bits;
    if (PH_UNLIKELY(repeated))
        ph_abort_not_live(ph_slice_address(space, first) +
                          (word * PH_WORD_BITS + ph_lowest_bit(repeated)) * size_class->size);
    ph_note_change(space, span, first);
    atomic_fetch_or(remote, bits);
    post(owner, span, first, (uint8_t)size_class->span_slices, ph_bit(word));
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
    if (!atomic_load(&arena->remote_queue))
        return;
    size_t collected = 0;
    for (ph_slice next = atomic_exchange(&arena->remote_queue, 0); next;) {
        const ph_slice first = next;
        struct ph_run_info *record = ph_run_info(arena->space, first);
        /* These two are the next poster's as soon as `remote_words` is zero. */
        const uint8_t slices = record->queued_slices;
        next = record->next_in_queue;
        collected += slices;

        const uint64_t words = atomic_exchange(&record->remote_words, 0);
        struct ph_arena *owner = atomic_load(&record->owner);
        if (owner == arena)
            merge(arena, record, words);
        else if (owner)
            post(owner, record, first, slices, words);
    }
    ph_arena_add_idle(arena, -ph_slice_bytes(collected));
}
