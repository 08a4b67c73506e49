/* A finalizer that is due keeps its row until it runs, so the queue takes no memory. */
#include "lib/gc/weak/tables.h"

#include "lib/base/locks.h"

struct row {
    struct ph_weak_row base;
    void (*run)(void *block, void *data);
    enum ph_finalizer_order order;
};

static struct ph_weak_table *const table = &ph_weak_tables[PH_FINALIZERS];
static _Atomic size_t due_count; /* read anywhere, relaxed */
static size_t next_due_group;

void (*ph_finalizers_on_due)(void *block);

static struct row *row_of(struct ph_weak_place place) {
    return (struct row *)place.row;
}

bool ph_finalizers_swap(void *block, struct ph_finalizer *finalizer) {
    ph_assert_held(&ph_collector_lock);
    const struct ph_finalizer next = *finalizer;
    bool existed = true;
    const struct ph_weak_place place = next.run
                                           ? ph_weak_put(table, sizeof(struct row), block, &existed)
                                           : ph_weak_find(table, block);
    struct row *row = row_of(place);
    if (!row)
        return !next.run;
    *finalizer = existed ? (struct ph_finalizer){row->run, row->base.value, row->order}
                         : (struct ph_finalizer){0};
    row->base.value = next.data;
    row->run = next.run;
    row->order = next.order;
    if (!next.run)
        ph_weak_remove(table, place);
    ph_weak_update_hook();
    return true;
}

/* The queue. */

size_t ph_finalizers_due(void) {
    return ph_load(&due_count);
}

/* Makes the rows in a state due, unless they have changed or are so already. Returns how many. */
static size_t make_due(enum ph_weak_state state) {
    size_t count = 0;
    for (struct ph_weak_walk walk = {.table = table, .state = state}; ph_weak_next_group(&walk);) {
        uint64_t *bits = walk.first.group->bits;
        walk.left &= ~bits[PH_ROW_CHANGED] & ~bits[PH_ROW_DUE];
        bits[PH_ROW_DUE] |= walk.left;
        bits[PH_ROW_ENDED] = 0;
        count += ph_count_bits(walk.left);
        while (ph_finalizers_on_due && walk.left && ph_weak_next_row(&walk))
            ph_finalizers_on_due(walk.place.row->key);
    }
    ph_add_locked(&due_count, count);
    return count;
}

void ph_finalizers_make_ended_due(struct ph_weak_results *results) {
    results->finalizers += make_due(PH_ROW_ENDED);
}

size_t ph_finalizers_make_all_due(void) {
    ph_assert_held(&ph_collector_lock);
    ph_weak_table_hand_over(table, true);
    return make_due(PH_ROW_USED);
}

static struct ph_weak_place next_due(void) {
    for (;; next_due_group++) {
        if (next_due_group >= table->groups)
            next_due_group = 0;
        const uint64_t due = ph_weak_group(table, next_due_group)->bits[PH_ROW_DUE];
        if (due)
            return ph_weak_place(table, next_due_group * PH_WORD_BITS + ph_lowest_bit(due));
    }
}

static void remove_due(struct ph_weak_place place) {
    ph_weak_remove(table, place);
    ph_add_locked(&due_count, (size_t)-1);
    ph_weak_update_hook();
}

void ph_finalizers_forget(void *block) {
    ph_finalizers_swap(block, &(struct ph_finalizer){0});
    for (struct ph_weak_place place;
         ph_finalizers_due() && (place = ph_weak_find_due(table, block)).row;)
        remove_due(place);
}

static bool dequeue(struct row *row) {
    ph_lock_briefly(&ph_collector_lock);
    const bool has_any = ph_finalizers_due();
    if (has_any) {
        const struct ph_weak_place place = next_due();
        *row = *row_of(place);
        remove_due(place);
    }
    ph_unlock_briefly(&ph_collector_lock);
    return has_any;
}

size_t ph_finalizers_run(size_t limit) {
    size_t count = 0;
    for (struct row row; count < limit && ph_finalizers_due() && dequeue(&row); count++)
        row.run(row.base.key, row.base.value);
    return count;
}

/* Marking. */

void ph_finalizers_mark_rows(const struct ph_weak_job *job, enum ph_weak_state state) {
    PH_FOR_EACH_ROW_IN (walk, job, PH_FINALIZERS, state) {
        const void *block = ph_weak_load(walk.place.row->key);
        const void *data = ph_weak_load(walk.place.row->value);
        if (data)
            ph_mark_pointer(job->marker, data);
        if (ph_weak_is(walk.place, PH_ROW_DUE))
            ph_mark_pointer(job->marker, block);
        ph_weak_set(walk.place, PH_ROW_FRESH, false);
        if (!ph_job_is_unreached(job, block))
            ph_weak_set(walk.place, PH_ROW_PENDING, false);
    }
}

size_t ph_finalizers_sift(const struct ph_weak_job *job) {
    size_t count = 0;
    PH_FOR_EACH_ROW_IN (walk, job, PH_FINALIZERS, PH_ROW_PENDING) {
        const bool is_unreached = ph_job_is_unreached(job, ph_weak_load(walk.place.row->key));
        ph_weak_set(walk.place, PH_ROW_PENDING, is_unreached);
        count += is_unreached;
    }
    return count;
}

/* Marks what ordered blocks point to, so that finalizers there wait for a later cycle. */
static bool mark_successors(const struct ph_weak_job *job) {
    struct ph_marker *marker = job->marker;
    PH_FOR_EACH_ROW_IN (walk, job, PH_FINALIZERS, PH_ROW_PENDING) {
        const enum ph_finalizer_order order = ph_weak_load(row_of(walk.place)->order);
        const void *block = ph_weak_load(walk.place.row->key);
        if (order == PH_ANY_ORDER || !ph_job_is_unreached(job, block))
            continue;
        if (order == PH_IN_ORDER_IGNORING_SELF)
            ph_set_unreached(marker->table, block, false);
        ph_mark_contents(marker, block);
        if (order == PH_IN_ORDER_IGNORING_SELF)
            ph_set_unreached(marker->table, block, true);
    }
    return ph_dependents_mark(job);
}

/* Ends the rows whose blocks are still unreached, and then marks from those blocks. */
static bool choose(const struct ph_weak_job *job, bool includes_last) {
    bool has_any = false;
    PH_FOR_EACH_ROW_IN (walk, job, PH_FINALIZERS, PH_ROW_PENDING) {
        const void *block = ph_weak_load(walk.place.row->key);
        if (!ph_job_is_unreached(job, block)) {
            ph_weak_set(walk.place, PH_ROW_PENDING, false);
        } else if (includes_last ||
                   ph_weak_load(row_of(walk.place)->order) != PH_AFTER_ALL_OTHERS) {
            ph_mark_pointer(job->marker, block);
            ph_weak_end_row(walk.place);
            has_any = true;
        }
    }
    return !has_any || ph_dependents_mark(job);
}

bool ph_finalizers_choose(const struct ph_weak_job *job, struct ph_weak_results *results) {
    const size_t unreached = ph_unreached_bytes(job->marker->table);
    const bool is_done = mark_successors(job) && choose(job, false) && choose(job, true);
    results->finalizable_bytes += unreached - ph_unreached_bytes(job->marker->table);
    return is_done;
}
