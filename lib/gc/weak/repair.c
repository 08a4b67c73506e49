/*
 * Keeps the tables right when blocks move. A link may hold a disguised address, so it pins both its
 * target and the block that it lies in. Marking a finalizer's data pins that. The rest is repaired.
 */
#include "lib/gc/weak/tables.h"

#include "lib/mark/candidates.h"

static bool needs_repair(enum ph_weak_table_name name, const struct ph_weak_row *row) {
    const void *key = ph_weak_load(row->key), *value = ph_weak_load(row->value);
    if (name == PH_EPHEMERONS)
        return ph_may_move(value) || ph_may_move(ph_ephemeron_row_value(row));
    if (name != PH_SHORT_LINKS && name != PH_LONG_LINKS)
        return ph_may_move(key);
    ph_pin(key);
    ph_pin(value);
    return false;
}

void ph_weak_sift_movable(const struct ph_weak_job *job) {
    for (enum ph_weak_table_name name = 0; ph_has_candidates() && name < PH_WEAK_TABLES; name++)
        PH_FOR_EACH_ROW_IN (walk, job, name, PH_ROW_MOVABLE)
            ph_weak_set(walk.place, PH_ROW_MOVABLE, needs_repair(name, walk.place.row));
}

static void repair(enum ph_weak_table_name name) {
    PH_FOR_EACH_WEAK_ROW (walk, &ph_weak_tables[name], PH_ROW_MOVABLE, false) {
        if (!ph_weak_is(walk.place, PH_ROW_USED))
            continue;
        void *key = ph_new_address(walk.place.row->key);
        if (key != walk.place.row->key)
            ph_weak_rekey(&ph_weak_tables[name], walk.place, key);
        if (name == PH_EPHEMERONS)
            ph_ephemeron_repair(walk.place);
    }
}

void ph_weak_repair(void) {
    repair(PH_FINALIZERS);
    repair(PH_EPHEMERONS);
    repair(PH_STACKS);
}
