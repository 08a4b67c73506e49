#include "lib/mark/try_mark.h"

_Static_assert(2 * PH_FILTER_BATCH <= PH_STACK_SLACK, "an offset can mark two blocks");

ph_mark_item *ph_try_mark_in_next_slice(struct ph_worker *worker, size_t offset,
                                        ph_mark_item *top) {
    const struct ph_mark_context context = ph_mark_context_of(worker, ph_has_helpers(worker));
    const struct ph_mark_entry *next =
        ph_next_run_named(&context.entries[offset >> PH_SLICE_SHIFT], offset);
    return next ? ph_try_mark_in(context, next, offset, top) : top;
}

PH_INLINE void mark_each(struct ph_mark_context context, const size_t *offsets, size_t count) {
    ph_mark_item *top = context.worker->top;
    for (const size_t *end = offsets + count; offsets != end; offsets++)
        top = ph_try_mark(context, *offsets, top);
    context.worker->top = top;
}

void ph_try_mark_offsets(void *argument, const size_t *offsets, size_t count) {
    struct ph_worker *worker = argument;
    worker->effort += count * PH_EFFORT_PER_POINTER;
    if (ph_has_helpers(worker))
        mark_each(ph_mark_context_of(worker, true), offsets, count);
    else
        mark_each(ph_mark_context_of(worker, false), offsets, count);
    if (worker->top - worker->bottom >= PH_STACK_ITEMS)
        ph_worker_overflow(worker);
}

void ph_try_mark_new_offsets(void *argument, const size_t *offsets, size_t count) {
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
