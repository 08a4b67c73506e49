#include "lib/gc/weak/weak.h"

bool ph_weak_process(struct ph_mark_pause *pause, struct ph_marker *marker,
                     struct ph_weak_results *results) {
    if (!ph_mark_pause_is_valid(pause, marker))
        return false;
    ph_links_clear(PH_LINK_SHORT, marker->table);
    ph_finalizers_process(marker, results);
    if (!ph_mark_pause_is_valid(pause, marker))
        return false;
    ph_links_clear(PH_LINK_LONG, marker->table);
    ph_links_forget_dead(marker->table);
    return true;
}
