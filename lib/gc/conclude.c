#include "lib/gc/conclude.h"

#include "lib/gc/finalizers.h"
#include "lib/gc/links.h"

bool ph_conclude_finalizers(struct ph_marking *marking, struct ph_crew *crew) {
    if (!ph_finalizers_have_garbage(crew->chart))
        return true;
    const size_t garbage = ph_chart_unreached_bytes(crew->chart);
    marking->finalizers = ph_finalizers_conclude(crew);
    if (!ph_mark_finish(crew))
        return false;
    marking->lingering_bytes = garbage - ph_chart_unreached_bytes(crew->chart);
    return true;
}

void ph_conclude(struct ph_marking *marking, struct ph_crew *crew) {
    if (!ph_pause_is_sure(&marking->pause, crew))
        return;
    ph_links_clear(PH_LINK_SHORT, crew->chart);
    ph_conclude_finalizers(marking, crew);
    if (!ph_pause_is_sure(&marking->pause, crew))
        return;
    ph_links_clear(PH_LINK_LONG, crew->chart);
    ph_links_forget_dead(crew->chart);
    marking->chart = crew->chart;
}
