#include "lib/gc/weak/weak.h"

#include "lib/gc/weak/finalizers.h"
#include "lib/gc/weak/links.h"

bool ph_weak_process_finalizers(struct ph_marking *marking, struct ph_marker *marker) {
    if (!ph_finalizers_have_garbage(marker->table))
        return true;
    const size_t garbage = ph_unreached_bytes(marker->table);
    marking->finalizers = ph_finalizers_enqueue_unreached(marker);
    if (!ph_mark_finish(marker))
        return false;
    marking->lingering_bytes = garbage - ph_unreached_bytes(marker->table);
    return true;
}

void ph_weak_process(struct ph_marking *marking, struct ph_marker *marker) {
    if (!ph_mark_pause_is_valid(&marking->pause, marker))
        return;
    ph_links_clear(PH_LINK_SHORT, marker->table);
    ph_weak_process_finalizers(marking, marker);
    if (!ph_mark_pause_is_valid(&marking->pause, marker))
        return;
    ph_links_clear(PH_LINK_LONG, marker->table);
    ph_links_forget_dead(marker->table);
    marking->table = marker->table;
}
