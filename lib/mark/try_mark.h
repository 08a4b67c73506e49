/*
 * The marker's innermost step: a worker claims the block that an offset lies in. It marks it, and
 * pushes it if it may hold pointers. With helpers, two workers may both succeed (crew.h).
 */
#pragma once

#include "lib/mark/workers.h"

/* What the inner loops keep in registers. `shared` is a constant in each copy of them. */
struct ph_mark_context {
    struct ph_worker *worker;
    const struct ph_mark_entry *entries;
    _Atomic uint64_t *unreached;
    struct ph_pending_marks *pending;
    bool shared;
};

PH_INLINE struct ph_mark_context ph_mark_context_of(struct ph_worker *worker, bool shared) {
    const struct ph_mark_table *table = worker->marker->table;
    return (struct ph_mark_context){worker, table->entries.data, table->unreached.data,
                                    worker->pending, shared};
}

static inline bool ph_has_helpers(const struct ph_worker *worker) {
    return atomic_load_explicit(&worker->marker->has_helpers, memory_order_relaxed);
}

PH_INLINE void ph_publish_marks(struct ph_pending_marks *pending, _Atomic uint64_t *next_word) {
    if (pending->word)
        atomic_fetch_and_explicit(pending->word, ~pending->bits, memory_order_relaxed);
    *pending = (struct ph_pending_marks){next_word, 0};
}

static inline void ph_publish_all_marks(struct ph_worker *worker) {
    for (size_t index = 0; index < PH_PENDING_WORDS && ph_has_helpers(worker); index++)
        ph_publish_marks(&worker->pending[index], NULL);
    worker->published_at = worker->effort;
}

/* False if the block was marked already. */
PH_INLINE bool ph_try_mark_bit(struct ph_mark_context claims, const struct ph_mark_entry *entry,
                               size_t index) {
    const size_t word_index = entry->word + index / PH_WORD_BITS, place = index % PH_WORD_BITS;
    _Atomic uint64_t *word = &claims.unreached[word_index];
    const uint64_t bits = atomic_load_explicit(word, memory_order_relaxed);
    if (!(bits >> place & 1))
        return false;
    if (!claims.shared) {
        atomic_store_explicit(word, bits & ~ph_bit(place), memory_order_relaxed);
        return true;
    }
    struct ph_pending_marks *pending = &claims.pending[word_index % PH_PENDING_WORDS];
    if (PH_UNLIKELY(pending->word != word)) {
        if (!entry->size || entry->size >= PH_MIN_SIZE_TO_MARK_ATOMICALLY)
            return atomic_fetch_and_explicit(word, ~ph_bit(place), memory_order_relaxed) >> place &
                   1;
        ph_publish_marks(pending, word);
    } else if (pending->bits >> place & 1) {
        return false;
    }
    pending->bits |= ph_bit(place);
    return true;
}

/* The functions that take the top of a stack return the new one. */

PH_INLINE ph_mark_item *ph_try_mark_in(struct ph_mark_context claims,
                                       const struct ph_mark_entry *entry, size_t offset,
                                       ph_mark_item *top) {
    const size_t index = ph_mark_entry_index(entry, offset);
    if (ph_try_mark_bit(claims, entry, index) && entry->scanned)
        *top++ = ph_mark_item_of(entry, index);
    return top;
}

/* The lead of a run's first block lies in the slice before. */
PH_COLD ph_mark_item *ph_try_mark_in_next_slice(struct ph_worker *worker, size_t offset,
                                                ph_mark_item *top);

PH_INLINE ph_mark_item *ph_try_mark(struct ph_mark_context claims, size_t offset,
                                    ph_mark_item *top) {
    if (PH_UNLIKELY(offset % PH_SLICE_SIZE >= PH_SLICE_SIZE - PH_MAX_LEAD))
        top = ph_try_mark_in_next_slice(claims.worker, offset, top);
    return ph_try_mark_in(claims, &claims.entries[offset >> PH_SLICE_SHIFT], offset, top);
}

/* Effort is counted in bytes scanned. This takes about as long as a pointer. */
enum { PH_EFFORT_PER_POINTER = 32 };

/* Two of type ph_offsets_visitor, whose context is a worker. */
void ph_try_mark_offsets(void *context, const size_t *offsets, size_t count);

/*
 * Skips those that it has lately seen, for arrays, which often point to a few blocks again and
 * again. Only for use in a run: a block may be unmarked between two.
 */
void ph_try_mark_new_offsets(void *context, const size_t *offsets, size_t count);
