#include "lib/gc/unreachable.h"

#include "lib/gc/cycle.h"
#include "lib/gc/pause.h"
#include "lib/heap/hooks.h"
#include "lib/os/dead_stack.h"
#include "lib/os/processors.h"

struct search {
    struct ph_pause pause;
    ph_leak_visitor *visit;
    void *context;
};

/* The chart's bitmap as the marking left it. */
static struct ph_area leaked;

static void for_each_leak(struct search *search, struct ph_crew *crew,
                          void (*act)(struct search *, struct ph_crew *, const void *block)) {
    const struct ph_chart *chart = crew->chart;
    size_t slot = 0;
    for (const struct ph_chart_entry *entry; (entry = ph_chart_next_run(chart, &slot));) {
        if (ph_record(chart->space, ph_chart_first(entry))->kind != PH_KIND_WATCHED)
            continue;
        for (size_t index = 0; index < entry->words * (size_t)PH_WORD_BITS; index += PH_WORD_BITS)
            PH_FOR_EACH_BIT (bit, *ph_chart_word(&leaked, entry, index))
                act(search, crew, ph_chart_block(chart, entry, index + bit));
    }
}

/* Marks all that a leak leads to, earlier leaders included, but not the leak itself. */
static void lead(struct search *search, struct ph_crew *crew, const void *block) {
    (void)search;
    if (!ph_chart_is_unreached(crew->chart, block))
        return;
    ph_chart_set_unreached(crew->chart, block, false);
    ph_mark_contents(crew, block);
    ph_mark_finish(crew);
    ph_chart_set_unreached(crew->chart, block, true);
}

static void tell(struct search *search, struct ph_crew *crew, const void *block) {
    search->visit(search->context, block, ph_chart_is_unreached(crew->chart, block));
}

static void tell_all(struct ph_pause *pause, struct ph_crew *crew) {
    const size_t size = crew->chart->words * sizeof(uint64_t);
    if (!ph_area_reserve(&leaked, size)) {
        pause->doubt = PH_NO_MEMORY;
        return;
    }
    memcpy(leaked.data, crew->chart->unreached.data, size);
    for_each_leak((struct search *)pause, crew, lead);
    for_each_leak((struct search *)pause, crew, tell);
    ph_area_drop(&leaked);
}

static void act(struct ph_pause *pause) {
    struct ph_crew crew;
    if (!ph_pause_start_marking(pause, &crew, &ph_pause_chart))
        return;
    ph_mark_finish(&crew);
    if (ph_pause_is_sure(pause, &crew))
        tell_all(pause, &crew);
    ph_pause_is_sure(pause, &crew);
}

const char *ph_find_unreachable(ph_leak_visitor *visit, void *context) {
    if (ph_holds_every_lock)
        return "it was asked for inside fork or abort";
    /* Nothing is freed, so a wrong guess about a stack costs no more than a false report. */
    struct search search = {
        .pause = {.traced_kinds = ~(1U << PH_KIND_ORDINARY), .trims_stacks = true, .act = act},
        .visit = visit,
        .context = context,
    };
    ph_dead_stack_prepare();
    ph_lock(&ph_collector_lock);
    ph_cycle_check_process();
    ph_cycle_settle();
    search.pause.doubt = ph_pause_obstacle();
    if (!search.pause.doubt.reason) {
        ph_processors_look();
        ph_pause_run(&search.pause);
        ph_pause_admit_signals();
    }
    ph_unlock(&ph_collector_lock);
    return search.pause.doubt.reason;
}
