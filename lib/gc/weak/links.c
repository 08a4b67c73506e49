#include "lib/gc/weak/links.h"

#include "lib/base/table.h"

static struct ph_table tables[PH_LINK_STRENGTHS];

int ph_links_add(enum ph_link_strength life, void **link, const void *target) {
    struct ph_row *row = ph_table_add(&tables[life], link);
    if (!row)
        return -1;
    const bool had_target = row->value;
    row->value = (void *)target;
    return had_target;
}

void *ph_links_remove(enum ph_link_strength life, void **link) {
    struct ph_row *row = ph_table_find(&tables[life], link);
    if (!row)
        return NULL;
    void *target = row->value;
    ph_table_remove(&tables[life], row);
    return target;
}

bool ph_links_exist(void) {
    return tables[PH_LINK_SHORT].count || tables[PH_LINK_LONG].count;
}

struct keeping {
    struct ph_marker *marker;
    bool has_spared;
};

static bool keep_target(const struct ph_row *row, void *context) {
    struct keeping *keeping = context;
    const struct ph_mark_table *table = keeping->marker->table;
    keeping->has_spared |= ph_is_unreached(table, row->value) && !ph_is_unreached(table, row->key);
    ph_mark_pointer(keeping->marker, row->value);
    return true;
}

bool ph_links_keep_targets(struct ph_marker *marker) {
    struct keeping keeping = {marker, false};
    for (size_t life = 0; life < PH_LINK_STRENGTHS; life++)
        ph_table_filter(&tables[life], keep_target, &keeping);
    return keeping.has_spared;
}

static bool clear_if_unreached(const struct ph_row *row, void *table) {
    if (!ph_is_unreached(table, row->value))
        return true;
    *(void **)row->key = NULL;
    return false;
}

void ph_links_clear(enum ph_link_strength life, const struct ph_mark_table *table) {
    ph_table_filter(&tables[life], clear_if_unreached, (void *)table);
}

static bool lies_in_live_memory(const struct ph_row *row, void *table) {
    return !ph_is_unreached(table, row->key);
}

void ph_links_forget_dead(const struct ph_mark_table *table) {
    for (size_t life = 0; life < PH_LINK_STRENGTHS; life++)
        ph_table_filter(&tables[life], lies_in_live_memory, (void *)table);
}
