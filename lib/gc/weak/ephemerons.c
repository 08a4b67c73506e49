/* A row has copies of its ephemeron's key and value, so that marking need not read the block. */
#include "lib/gc/weak/tables.h"

#include "lib/base/locks.h"
#include "lib/mark/candidates.h"

struct row {
    struct ph_weak_row base;
    void *value;
};

static struct ph_weak_table *const table = &ph_weak_tables[PH_EPHEMERONS];

bool ph_ephemerons_add(struct ph_ephemeron *ephemeron, void *key, void *value) {
    bool existed;
    ph_lock_briefly(&ph_collector_lock);
    struct row *row = (struct row *)ph_weak_put(table, sizeof *row, ephemeron, &existed).row;
    if (row) {
        row->base.value = key;
        row->value = value;
        atomic_store_explicit(&ephemeron->key, key, memory_order_relaxed);
        if (value)
            atomic_store_explicit(&ephemeron->value, value, memory_order_relaxed);
    }
    ph_unlock_briefly(&ph_collector_lock);
    return row;
}

/* Outside a snapshot it takes no lock: a pause breaks the ephemeron, or finds the word it read. */
void *ph_ephemeron_read(const struct ph_ephemeron *ephemeron, void *const _Atomic *word) {
    const size_t epoch = atomic_load_explicit(&ph_copy_epoch, memory_order_acquire);
    void *pointer = atomic_load_explicit(word, memory_order_acquire);
    if (PH_LIKELY(epoch % 2 == 0 && epoch == ph_load(&ph_copy_epoch)) || !pointer)
        return pointer;
    ph_lock_briefly(&ph_collector_lock);
    ph_copy_note_use(ephemeron);
    pointer = atomic_load_explicit(word, memory_order_relaxed);
    ph_unlock_briefly(&ph_collector_lock);
    return pointer;
}

bool ph_ephemeron_set_value(struct ph_ephemeron *ephemeron, void *value) {
    ph_lock_briefly(&ph_collector_lock);
    ph_copy_note_use(ephemeron);
    const struct ph_weak_place place = ph_weak_find(table, ephemeron);
    if (place.row) {
        ((struct row *)place.row)->value = value;
        ph_weak_set(place, PH_ROW_CHANGED, true);
        atomic_store_explicit(&ephemeron->value, value, memory_order_release);
    }
    ph_unlock_briefly(&ph_collector_lock);
    return place.row;
}

/* Marking. */

const void *ph_ephemeron_row_value(const struct ph_weak_row *row) {
    return ph_weak_load(((const struct row *)row)->value);
}

/* Only a plain address can be repaired. One with a tag in its top bits pins its block. */
static void mark_value(const struct ph_weak_job *job, const struct ph_weak_row *row) {
    const void *value = ph_ephemeron_row_value(row);
    if (ph_may_move(value))
        ph_mark_movable(job->marker, value);
    else if (value)
        ph_mark_pointer(job->marker, value);
}

const void *ph_ephemeron_keep_value(const struct ph_weak_job *job, const struct ph_weak_row *row) {
    const void *ephemeron = ph_weak_load(row->key), *key = ph_weak_load(row->value);
    if (ph_job_is_unreached(job, key))
        return key;
    if (ph_job_is_unreached(job, ephemeron))
        return ephemeron;
    mark_value(job, row);
    return NULL;
}

void ph_ephemerons_mark_values(const struct ph_weak_job *job, enum ph_weak_state state) {
    PH_FOR_EACH_ROW_IN (walk, job, PH_EPHEMERONS, state)
        mark_value(job, walk.place.row);
}

void ph_ephemeron_break(struct ph_weak_place place) {
    struct ph_ephemeron *ephemeron = place.row->key;
    atomic_store_explicit(&ephemeron->key, NULL, memory_order_relaxed);
    if (((struct row *)place.row)->value)
        atomic_store_explicit(&ephemeron->value, NULL, memory_order_relaxed);
}

void ph_ephemerons_break(const struct ph_weak_job *job) {
    PH_FOR_EACH_ROW_IN (walk, job, PH_EPHEMERONS, PH_ROW_PENDING) {
        if (ph_job_is_unreached(job, walk.place.row->value)) {
            ph_ephemeron_break(walk.place);
            ph_weak_end_row(walk.place);
        }
    }
}

static void repair_word(void **in_row, void *_Atomic *in_block) {
    void *address = ph_new_address(*in_row);
    if (address != *in_row)
        atomic_store_explicit(in_block, *in_row = address, memory_order_relaxed);
}

void ph_ephemeron_repair(struct ph_weak_place place) {
    struct row *row = (struct row *)place.row;
    struct ph_ephemeron *ephemeron = row->base.key;
    repair_word(&row->base.value, &ephemeron->key);
    repair_word(&row->value, &ephemeron->value);
}
