/*
 * Stacks that belong to a block. A stack is WITHHELD from any ranges that a marking is about to
 * read as roots, and its row becomes pending instead. Under `dirty-pages` those ranges have only
 * the written pages of a tracked root, so a stack there is scanned again only if it was written.
 *
 * A stack whose owner is found unreachable, but is kept for a finalizer, is DISOWNED: it is still
 * scanned with its owner, but is no longer withheld. The finalizer may unmap it, and what is mapped
 * there next must be searched. That waits until the owner's own finalizer is due, or a stack that
 * points to its owner would keep it from ever running.
 */
#include "lib/gc/weak/tables.h"

#include "lib/base/locks.h"
#include "lib/os/core/memory.h"
#include "lib/os/process/marker_process.h"

/* A stack's state has its pointer less the red zone, which has up to this many bytes. */
enum { MAX_RED_ZONE = 128 };

struct row {
    struct ph_weak_row base;
    size_t size;
    bool is_disowned, is_withheld;
};

static struct ph_weak_table *const table = &ph_weak_tables[PH_STACKS];

static PH_VECTOR(void *) running_owners; /* as of the last pause */
/* Withheld stacks that the program has since taken away. It has room for all that are withheld. */
static ph_range_vector released;

static struct {
    ph_range_vector ranges, stacks;
    ph_scan_range_vector rest;
} scratch;

static struct ph_range range_of(const struct ph_weak_row *row) {
    const uintptr_t start = (uintptr_t)ph_weak_load(row->value);
    return (struct ph_range){start, start + ph_weak_load(((const struct row *)row)->size)};
}

bool ph_stacks_set(void *owner, struct ph_range stack) {
    ph_assert_held(&ph_collector_lock);
    const size_t size = stack.to - stack.from;
    bool existed = true;
    const struct ph_weak_place place =
        size ? ph_weak_put(table, sizeof(struct row), owner, &existed) : ph_weak_find(table, owner);
    struct row *row = (struct row *)place.row;
    if (!row)
        return !size;
    if (existed && row->is_withheld)
        ph_ranges_add(&released, range_of(place.row));
    row->base.value = (void *)stack.from;
    row->size = size;
    row->is_disowned = row->is_withheld = false;
    if (!size)
        ph_weak_remove(table, place);
    ph_weak_update_hook();
    return true;
}

static bool overlaps(const ph_range_vector *ranges, struct ph_range range) {
    const struct ph_range gap = ph_ranges_first_gap(ranges, range);
    return gap.from != range.from || gap.to != range.to;
}

/* Withholding. */

/* ph_stack_scan sees only the pages that this process has written. */
static bool may_withhold(struct ph_scan_range range) {
    return range.access <= PH_ACCESS_GUARDED;
}

/* Lists the owned stacks that some ranges overlap, and makes their rows pending. */
static bool list_overlapped(const ph_scan_range_vector *ranges) {
    bool fits = ph_vector_reserve(&released, ph_vector_count(&released) + table->count);
    ph_vector_clear(&scratch.ranges);
    ph_vector_clear(&scratch.stacks);
    PH_FOR_EACH_ITEM (range, ranges)
        if (may_withhold(*range))
            fits &= ph_ranges_add(&scratch.ranges, (struct ph_range){range->from, range->to});
    ph_ranges_normalize(&scratch.ranges);
    PH_FOR_EACH_WEAK_ROW (walk, table, PH_ROW_USED, false) {
        struct row *row = (struct row *)walk.place.row;
        if (!fits || row->is_disowned || !overlaps(&scratch.ranges, range_of(&row->base)))
            continue;
        fits = ph_ranges_add(&scratch.stacks, range_of(&row->base));
        row->is_withheld = true;
        ph_weak_set(walk.place, PH_ROW_PENDING, true);
    }
    return fits;
}

static bool keep_rest(struct ph_scan_range range) {
    if (!may_withhold(range))
        return ph_vector_push(&scratch.rest, range);
    for (struct ph_range part = {.to = range.from}; part.to < range.to;) {
        part = ph_ranges_first_gap(&scratch.stacks, (struct ph_range){part.to, range.to});
        if (part.from < part.to &&
            !ph_vector_push(&scratch.rest, {part.from, part.to, range.access}))
            return false;
    }
    return true;
}

/* Adds the number of stacks that it withholds to `*count`. False if memory has run out. */
static bool withhold(ph_scan_range_vector *ranges, size_t *count) {
    if (!table->count)
        return true;
    bool fits = list_overlapped(ranges);
    *count += ph_vector_count(&scratch.stacks);
    ph_ranges_normalize(&scratch.stacks);
    ph_vector_clear(&scratch.rest);
    PH_FOR_EACH_ITEM (range, ranges)
        fits &= keep_rest(*range);
    ph_vector_clear(ranges);
    return fits && ph_vector_append(ranges, scratch.rest.items, ph_vector_count(&scratch.rest));
}

bool ph_stacks_withhold_roots(struct ph_mark_pause *pause) {
    if (!withhold(&pause->roots->scan_ranges, &(size_t){0}))
        pause->skip = PH_SKIP_FOR_MEMORY;
    return !pause->skip.reason;
}

bool ph_stacks_withhold_listed(struct ph_dirty_set *set, size_t *count) {
    bool fits = true;
    PH_FOR_EACH_ITEM (stack, &released)
        if (overlaps(&set->tracked, *stack))
            fits &= ph_vector_push(&set->scan_ranges, {stack->from, stack->to, PH_ACCESS_FILE});
    ph_vector_clear(&released);
    return fits && withhold(&set->scan_ranges, count);
}

bool ph_stacks_withhold_untracked(struct ph_dirty_set *set) {
    /* A stack that is not among the roots, as under a narrow policy, is in neither list. */
    PH_FOR_EACH_WEAK_ROW (walk, table, PH_ROW_USED, false) {
        const struct ph_range stack = range_of(walk.place.row);
        if (ph_ranges_first_gap(&set->tracked, stack).from != stack.to)
            ph_weak_set(walk.place, PH_ROW_PENDING, true);
    }
    return withhold(&set->untracked, &(size_t){0});
}

bool ph_stacks_subtract_from(ph_range_vector *ranges) {
    if (!table->count)
        return true;
    bool fits = true;
    ph_vector_clear(&scratch.stacks);
    ph_vector_clear(&scratch.ranges);
    PH_FOR_EACH_WEAK_ROW (walk, table, PH_ROW_USED, false) {
        const struct row *row = (const struct row *)walk.place.row;
        if (!row->is_disowned && overlaps(ranges, range_of(&row->base)))
            fits &= ph_ranges_add(&scratch.stacks, range_of(&row->base));
    }
    ph_ranges_normalize(&scratch.stacks);
    PH_FOR_EACH_ITEM (range, ranges)
        fits &= ph_ranges_add_gaps(&scratch.ranges, &scratch.stacks, *range);
    ph_vector_clear(ranges);
    return fits && ph_vector_append(ranges, scratch.ranges.items, ph_vector_count(&scratch.ranges));
}

void ph_stacks_forget_released(void) {
    ph_vector_clear(&released);
}

/* Running stacks. */

bool ph_stacks_find_running(void) {
    bool fits = true;
    ph_vector_clear(&running_owners);
    if (!table->count)
        return true;
    ph_vector_clear(&scratch.ranges);
    PH_FOR_EACH_ITEM (thread, &ph_paused_world.stack_pointers)
        fits &= ph_ranges_add(&scratch.ranges,
                              (struct ph_range){thread->top - 1, thread->top + MAX_RED_ZONE + 1});
    ph_ranges_normalize(&scratch.ranges);
    PH_FOR_EACH_WEAK_ROW (walk, table, PH_ROW_USED, false)
        if (overlaps(&scratch.ranges, range_of(walk.place.row)))
            fits &= ph_vector_push(&running_owners, walk.place.row->key);
    return fits;
}

void ph_weak_mark_roots(struct ph_marker *marker) {
    PH_FOR_EACH_ITEM (owner, &running_owners)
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
    /* The heap goal must allow for this work, which is at least that of reading a page. */
    ph_add(&marker->root_bytes, ph_page_size());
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
