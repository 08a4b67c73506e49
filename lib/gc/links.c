#include "lib/gc/links.h"

#include "lib/gc/table.h"

static struct ph_table tables[PH_LINK_LIVES];

int ph_links_add(enum ph_link_life life, void **link, const void *target) {
    struct ph_row *row = ph_table_add(&tables[life], link);
    if (!row)
        return -1;
    const bool had_target = row->value;
    row->value = (void *)target;
    return had_target;
}

void *ph_links_remove(enum ph_link_life life, void **link) {
    struct ph_row *row = ph_table_find(&tables[life], link);
    if (!row)
        return NULL;
    void *target = row->value;
    ph_table_remove(&tables[life], row);
    return target;
}

static bool clear_if_unreached(const struct ph_row *row, void *chart) {
    if (!ph_chart_is_unreached(chart, row->value))
        return true;
    *(void **)row->key = NULL;
    return false;
}

void ph_links_clear(enum ph_link_life life, const struct ph_chart *chart) {
    ph_table_filter(&tables[life], clear_if_unreached, (void *)chart);
}

static bool lies_in_live_memory(const struct ph_row *row, void *chart) {
    return !ph_chart_is_unreached(chart, row->key);
}

void ph_links_forget_dead(const struct ph_chart *chart) {
    for (size_t life = 0; life < PH_LINK_LIVES; life++)
        ph_table_filter(&tables[life], lies_in_live_memory, (void *)chart);
}
