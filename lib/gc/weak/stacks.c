/*
 * Stacks that belong to a block. One whose owner is found unreachable, but is kept for a finalizer,
 * is DISOWNED: it is still scanned with its owner, but is no longer left out of the roots. The
 * finalizer may unmap it, and what is mapped there next must be searched. That waits until the
 * owner's own finalizer is due, or a stack that points to its owner would keep it from ever
 * running.
 */
#include "lib/gc/weak/tables.h"

#include "lib/base/locks.h"
#include "lib/os/process/marker_process.h"

/* A stack's state has its pointer less the red zone, which has up to this many bytes. */
enum { MAX_RED_ZONE = 128 };

struct row {
    struct ph_weak_row base;
    size_t size;
    bool is_disowned;
};

static struct ph_weak_table *const table = &ph_weak_tables[PH_STACKS];

/* As of the last pause. */
static struct {
    ph_range_vector stacks, stack_pointers;
    PH_VECTOR(void *) running_owners;
    ph_scan_range_vector other_roots;
} paused;

bool ph_stacks_set(void *owner, struct ph_range stack) {
    ph_assert_held(&ph_collector_lock);
    const size_t size = stack.to - stack.from;
    bool existed;
    const struct ph_weak_place place =
        size ? ph_weak_put(table, sizeof(struct row), owner, &existed) : ph_weak_find(table, owner);
    struct row *row = (struct row *)place.row;
    if (!row)
        return !size;
    row->base.value = (void *)stack.from;
    row->size = size;
    row->is_disowned = false;
    if (!size)
        ph_weak_remove(table, place);
    ph_weak_update_hook();
    return true;
}

static struct ph_range range_of(const struct ph_weak_row *row) {
    const uintptr_t start = (uintptr_t)ph_weak_load(row->value);
    return (struct ph_range){start, start + ph_weak_load(((const struct row *)row)->size)};
}

/* In a pause. */

static bool list_stacks(void) {
    bool fits = true;
    ph_vector_clear(&paused.stacks);
    ph_vector_clear(&paused.stack_pointers);
    PH_FOR_EACH_ITEM (thread, &ph_paused_world.stack_pointers)
        fits &= ph_ranges_add(&paused.stack_pointers,
                              (struct ph_range){thread->top - 1, thread->top + MAX_RED_ZONE + 1});
    ph_ranges_normalize(&paused.stack_pointers);
    PH_FOR_EACH_WEAK_ROW (walk, table, PH_ROW_USED, false) {
        const struct ph_range stack = range_of(walk.place.row);
        const struct ph_range idle = ph_ranges_first_gap(&paused.stack_pointers, stack);
        if (idle.from != stack.from || idle.to != stack.to)
            fits &= ph_vector_push(&paused.running_owners, walk.place.row->key);
        if (!((const struct row *)walk.place.row)->is_disowned)
            fits &= ph_ranges_add(&paused.stacks, stack);
    }
    ph_ranges_normalize(&paused.stacks);
    return fits;
}

static bool keep_rest(struct ph_scan_range root) {
    /* ph_stack_scan sees only the pages that this process has written. */
    if (root.access > PH_ACCESS_GUARDED)
        return ph_vector_push(&paused.other_roots, root);
    for (struct ph_range part = {.to = root.from}; part.to < root.to;) {
        part = ph_ranges_first_gap(&paused.stacks, (struct ph_range){part.to, root.to});
        if (part.from < part.to &&
            !ph_vector_push(&paused.other_roots, {part.from, part.to, root.access}))
            return false;
    }
    return true;
}

bool ph_stacks_leave_out(struct ph_roots *roots) {
    ph_vector_clear(&paused.running_owners);
    if (!table->count)
        return true;
    bool fits = list_stacks();
    ph_vector_clear(&paused.other_roots);
    PH_FOR_EACH_ITEM (root, &roots->scan_ranges)
        fits &= keep_rest(*root);
    ph_vector_clear(&roots->scan_ranges);
    return fits && ph_vector_append(&roots->scan_ranges, paused.other_roots.items,
                                    ph_vector_count(&paused.other_roots));
}

void ph_weak_mark_roots(struct ph_marker *marker) {
    PH_FOR_EACH_ITEM (owner, &paused.running_owners)
        ph_mark_pointer(marker, *owner);
}

/* Marking. */

const void *ph_stack_scan(const struct ph_weak_job *job, const struct ph_weak_row *row) {
    struct ph_marker *marker = job->marker;
    const void *owner = ph_weak_load(row->key);
    if (ph_job_is_unreached(job, owner))
        return owner;
    const struct ph_range stack = range_of(row);
    ph_mark_range(marker, marker->pages,
                  (struct ph_scan_range){stack.from, stack.to, PH_ACCESS_GUARDED});
    if (job->deadline == PH_WITHIN_BUDGET)
        ph_marker_process_yield();
    return NULL;
}

void ph_stacks_disown_ended(void) {
    PH_FOR_EACH_WEAK_ROW (walk, table, PH_ROW_ENDED, false) {
        const bool awaits_finalizer =
            ph_weak_find(&ph_weak_tables[PH_FINALIZERS], walk.place.row->key).row;
        if (!awaits_finalizer && !ph_weak_is(walk.place, PH_ROW_CHANGED))
            ((struct row *)walk.place.row)->is_disowned = true;
        ph_weak_set(walk.place, PH_ROW_ENDED, ph_weak_is(walk.place, PH_ROW_PENDING));
    }
}
