/*
 * The freer sets bits in the span's remote bitmap, then that word's bit in `remote_words`. Whoever
 * makes `remote_words` non-zero pushes the slot on the owner's inbox, so it is in one at most. The
 * collector clears `remote_words` and then the words. All of this is sequentially consistent, so
 * either the collector sees a freer's bits, or the freer sees that it must post again.
 *
 * Once a freer has set its bits, the span may be collected, emptied and reused at any moment, and
 * a span may change owner while it waits. A late or misdirected post is therefore allowed, and
 * harmless: records and arenas are never destroyed, and the collector passes on what is not its
 * own.
 */
#include "lib/heap/inbox.h"

#include "lib/heap/shelf.h"

static void post(struct ph_arena *owner, struct ph_record *record, ph_slot first, uint8_t slots,
                 uint64_t words) {
    if ((atomic_load(&record->remote_words) & words) == words ||
        atomic_fetch_or(&record->remote_words, words) != 0)
        return;
    /* For all we know the span is now empty. Counting it as idle is what brings a purge round. */
    record->slots_in_inbox = slots;
    ph_shelf_add_idle(owner, ph_slot_bytes(slots));
    record->next_in_inbox = atomic_load(&owner->inbox);
    for (ph_slot head = record->next_in_inbox;
         !atomic_compare_exchange_weak(&owner->inbox, &head, first);)
        record->next_in_inbox = head;
}

void ph_inbox_free(const struct ph_space *space, ph_slot first, const struct ph_class *size_class,
                   size_t word, uint64_t bits) {
    struct ph_record *span = ph_record(space, first);
    _Atomic uint64_t *remote = ph_remote_word(space, first, word);

    /* Read while our blocks still keep the span alive. */
    struct ph_arena *owner = atomic_load(&span->owner);
    const uint64_t repeated = owner ? atomic_load(remote) & bits : bits;
    if (PH_UNLIKELY(repeated))
        ph_abort_not_live(ph_slot_address(space, first) +
                          (word * PH_WORD_BITS + ph_lowest_bit(repeated)) * size_class->size);
    ph_note_change(space, span, first);
    atomic_fetch_or(remote, bits);
    post(owner, span, first, (uint8_t)size_class->span_slots, ph_bit(word));
}

static void merge(struct ph_arena *arena, struct ph_record *span, uint64_t words) {
    const size_t used_before = span->used;
    PH_FOR_EACH_BIT (word, words) {
        const uint64_t bits = atomic_exchange(ph_remote_word(arena->space, span->first, word), 0);
        ph_span_put(arena->space, span, span->first, word, bits, ph_count_bits(bits));
    }
    if (span->used != used_before)
        ph_shelf_note_frees(arena, span);
}

void ph_inbox_collect(struct ph_arena *arena) {
    if (!atomic_load(&arena->inbox))
        return;
    size_t collected = 0;
    for (ph_slot next = atomic_exchange(&arena->inbox, 0); next;) {
        const ph_slot first = next;
        struct ph_record *record = ph_record(arena->space, first);
        /* These two are the next poster's as soon as `remote_words` is zero. */
        const uint8_t slots = record->slots_in_inbox;
        next = record->next_in_inbox;
        collected += slots;

        const uint64_t words = atomic_exchange(&record->remote_words, 0);
        struct ph_arena *owner = atomic_load(&record->owner);
        if (owner == arena)
            merge(arena, record, words);
        else if (owner)
            post(owner, record, first, slots, words);
    }
    ph_shelf_add_idle(arena, -ph_slot_bytes(collected));
}
