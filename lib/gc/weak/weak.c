#include "lib/gc/weak/weak.h"

void ph_weak_process_finalizers(struct ph_marker *marker, struct ph_weak_results *results) {
    if (!ph_finalizers_any_unreached(marker->table))
        return;
    const size_t unreached = ph_unreached_bytes(marker->table);
    results->finalizers = ph_finalizers_enqueue_unreached(marker);
    if (ph_mark_finish(marker))
        results->finalizable_bytes = unreached - ph_unreached_bytes(marker->table);
}

bool ph_weak_process(struct ph_mark_pause *pause, struct ph_marker *marker,
                     struct ph_weak_results *results) {
    if (!ph_mark_pause_is_valid(pause, marker))
        return false;
    ph_links_clear(PH_LINK_SHORT, marker->table);
    ph_weak_process_finalizers(marker, results);
    if (!ph_mark_pause_is_valid(pause, marker))
        return false;
    ph_links_clear(PH_LINK_LONG, marker->table);
    ph_links_forget_dead(marker->table);
    return true;
}
