#include "lib/gc/weak/tables.h"

#include "lib/base/locks.h"

#include <errno.h>

int ph_links_add(enum ph_link_strength strength, void **link, const void *target) {
    ph_assert_held(&ph_collector_lock);
    bool existed;
    struct ph_weak_row *row =
        ph_weak_put(&ph_weak_tables[strength], sizeof *row, link, &existed).row;
    if (!row)
        return -1;
    row->value = (void *)target;
    return existed;
}

void *ph_links_remove(enum ph_link_strength strength, void **link) {
    ph_assert_held(&ph_collector_lock);
    const struct ph_weak_place place = ph_weak_find(&ph_weak_tables[strength], link);
    if (!place.row)
        return NULL;
    ph_weak_remove(&ph_weak_tables[strength], place);
    return place.row->value;
}

int ph_links_move(enum ph_link_strength strength, void **from, void **to) {
    ph_assert_held(&ph_collector_lock);
    struct ph_weak_table *table = &ph_weak_tables[strength];
    const struct ph_weak_place place = ph_weak_find(table, from);
    if (!place.row)
        return ENOENT;
    if (from != to && ph_weak_find(table, to).row)
        return EEXIST;
    ph_weak_rekey(table, place, to);
    return 0;
}

bool ph_links_exist(void) {
    return ph_weak_tables[PH_SHORT_LINKS].count || ph_weak_tables[PH_LONG_LINKS].count;
}

/* Marking. */

void ph_links_keep_targets(const struct ph_weak_job *job, bool all) {
    for (size_t strength = 0; strength < PH_LINK_STRENGTHS; strength++)
        PH_FOR_EACH_ROW_IN (walk, job, strength, PH_ROW_PENDING)
            if (all || !ph_job_is_unreached(job, walk.place.row->key))
                ph_mark_pointer(job->marker, walk.place.row->value);
}

void ph_links_sift(const struct ph_weak_job *job, enum ph_weak_table_name name,
                   enum ph_weak_state state) {
    PH_FOR_EACH_ROW_IN (walk, job, name, state) {
        ph_weak_set(walk.place, PH_ROW_FRESH, false);
        if (!ph_job_is_unreached(job, ph_weak_load(walk.place.row->value)) &&
            !ph_job_is_unreached(job, ph_weak_load(walk.place.row->key)))
            ph_weak_set(walk.place, PH_ROW_PENDING, false);
    }
}

void ph_links_clear(const struct ph_weak_job *job, enum ph_weak_table_name name) {
    PH_FOR_EACH_ROW_IN (walk, job, name, PH_ROW_PENDING) {
        const struct ph_weak_row *row = walk.place.row;
        if (ph_job_is_unreached(job, row->value)) {
            *(void **)row->key = NULL;
            ph_weak_end_row(walk.place);
        } else if (!ph_job_is_unreached(job, row->key)) {
            ph_weak_set(walk.place, PH_ROW_PENDING, false);
        }
    }
}
