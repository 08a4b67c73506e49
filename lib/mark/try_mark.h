/*
 * The marker's innermost step: marking the blocks that an offset names (pointer_rule.h). A block
 * that was unmarked and may hold pointers is pushed on the worker's stack. With helpers, two
 * workers may both push the same small block (see struct ph_pending_marks). Only the scanners use
 * it.
 */
#pragma once

#include "lib/mark/candidates.h"
#include "lib/mark/pointer_rule.h"
#include "lib/mark/workers.h"

/* What the inner loops keep in registers. Each loop is compiled for both values of `shared`. */
struct ph_mark_context {
    struct ph_worker *worker;
    const struct ph_mark_entry *entries;
    _Atomic uint64_t *unreached;
    struct ph_pending_marks *pending;
    bool shared; /* there are helpers */
};

PH_INLINE struct ph_mark_context ph_mark_context_of(struct ph_worker *worker, bool shared) {
    const struct ph_mark_table *table = worker->marker->table;
    return (struct ph_mark_context){worker, table->entries.data, table->unreached.data,
                                    worker->pending, shared};
}

static inline bool ph_has_helpers(const struct ph_worker *worker) {
    return atomic_load_explicit(&worker->marker->has_helpers, memory_order_relaxed);
}

/* Writes pending marks to the table, and reuses their entry for another word. */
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

/* Marks a run's block. False if it was marked already, or is not in use. */
PH_INLINE bool ph_try_mark_bit(struct ph_mark_context context, const struct ph_mark_entry *entry,
                               size_t index) {
    const size_t word_index = entry->word + index / PH_WORD_BITS, bit = index % PH_WORD_BITS;
    _Atomic uint64_t *word = &context.unreached[word_index];
    const uint64_t bits = atomic_load_explicit(word, memory_order_relaxed);
    if (!(bits >> bit & 1))
        return false;
    if (!context.shared) {
        atomic_store_explicit(word, bits & ~ph_bit(bit), memory_order_relaxed);
        return true;
    }
    struct ph_pending_marks *pending = &context.pending[word_index % PH_PENDING_WORDS];
    if (PH_UNLIKELY(pending->word != word)) {
        const struct ph_mark_watcher *watcher = context.worker->marker->watcher;
        if (PH_UNLIKELY(watcher))
            watcher->marked(word_index * PH_WORD_BITS + bit);
        if (watcher || !entry->size || entry->size >= PH_MIN_SIZE_TO_MARK_ATOMICALLY)
            return atomic_fetch_and_explicit(word, ~ph_bit(bit), memory_order_relaxed) >> bit & 1;
        ph_publish_marks(pending, word);
    } else if (pending->bits >> bit & 1) {
        return false;
    }
    pending->bits |= ph_bit(bit);
    return true;
}

/* The functions that take the top of a stack return the new one. */

PH_INLINE ph_mark_item *ph_try_mark_in(struct ph_mark_context context,
                                       const struct ph_mark_entry *entry, size_t offset,
                                       ph_mark_item *top) {
    const size_t index = ph_mark_entry_index(entry, offset);
    if (ph_try_mark_bit(context, entry, index) && entry->has_pointers)
        *top++ = ph_mark_item_of(entry, index);
    return top;
}

static PH_COLD ph_mark_item *ph_try_mark_in_next_slice(struct ph_worker *worker, size_t offset,
                                                       ph_mark_item *top) {
    const struct ph_mark_context context = ph_mark_context_of(worker, ph_has_helpers(worker));
    const struct ph_mark_entry *next =
        ph_next_run_named(&context.entries[offset >> PH_SLICE_SHIFT], offset);
    return next ? ph_try_mark_in(context, next, offset, top) : top;
}

PH_INLINE ph_mark_item *ph_try_mark(struct ph_mark_context context, size_t offset,
                                    ph_mark_item *top) {
    if (PH_UNLIKELY(ph_may_name_next_run(offset)))
        top = ph_try_mark_in_next_slice(context.worker, offset, top);
    return ph_try_mark_in(context, &context.entries[offset >> PH_SLICE_SHIFT], offset, top);
}

/* Following a pointer takes about as long as scanning this many bytes. */
enum { PH_EFFORT_PER_POINTER = 32 };
_Static_assert(2 * PH_FILTER_BATCH <= PH_STACK_SLACK, "an offset can mark two blocks");

PH_INLINE void mark_each(struct ph_mark_context context, const size_t *offsets, size_t count) {
    ph_mark_item *top = context.worker->top;
    for (const size_t *end = offsets + count; offsets != end; offsets++)
        top = ph_try_mark(context, *offsets, top);
    context.worker->top = top;
}

PH_INLINE void ph_try_mark_without_pinning(struct ph_worker *worker, const size_t *offsets,
                                           size_t count) {
    worker->effort += count * PH_EFFORT_PER_POINTER;
    if (ph_has_helpers(worker))
        mark_each(ph_mark_context_of(worker, true), offsets, count);
    else
        mark_each(ph_mark_context_of(worker, false), offsets, count);
    if (worker->top - worker->bottom >= PH_STACK_ITEMS)
        ph_worker_overflow(worker);
}

/* Marks from each offset. This and the next are ph_offsets_visitors whose argument is a worker. */
static PH_NOINLINE void ph_try_mark_offsets(void *argument, const size_t *offsets, size_t count) {
    if (PH_UNLIKELY(ph_has_candidates()))
        ph_pin_offsets(offsets, count);
    ph_try_mark_without_pinning(argument, offsets, count);
}

/*
 * Marks from the offsets that the worker has not seen lately, since arrays often point to a few
 * blocks again and again. Use it only within a pass: blocks may be unmarked between passes.
 */
static PH_NOINLINE __attribute__((unused)) void
ph_try_mark_new_offsets(void *argument, const size_t *offsets, size_t count) {
    struct ph_worker *worker = argument;
    size_t fresh[PH_FILTER_BATCH], kept = 0;
#pragma GCC unroll 4
    for (size_t index = 0; index < count; index++) {
        const size_t offset = offsets[index];
        size_t *recent = &worker->recent[offset / PH_MIN_ALIGNMENT % PH_RECENT_OFFSETS];
        if (*recent != offset)
            *recent = fresh[kept++] = offset;
    }
    worker->effort += (count - kept) * sizeof(void *);
    ph_try_mark_offsets(worker, fresh, kept);
}
