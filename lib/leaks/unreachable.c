#include "lib/leaks/unreachable.h"

#include "lib/base/locks.h"
#include "lib/gc/collector.h"
#include "lib/gc/weak/weak.h"
#include "lib/mark/mark_pause.h"
#include "lib/os/process/processors.h"
#include "lib/os/vm/dead_stack.h"

struct search {
    struct ph_mark_pause pause;
    ph_leak_visitor *visit;
};

/* A copy of the unreached bitmap, as marking from the roots left it. */
static struct ph_metadata_mapping leaked;

/* Marks all that a leak leads to, except itself. In the end only direct leaks are unreached. */
static void mark_from_leak(struct ph_marker *marker, const void *block) {
    ph_set_unreached(marker->table, block, false);
    ph_mark_contents(marker, block);
    ph_mark_drain(marker);
    ph_set_unreached(marker->table, block, true);
}

/* Visits every leak. Without a visitor, marks from each leak that no earlier one has led to. */
static void for_each_leak(struct ph_marker *marker, ph_leak_visitor *visit) {
    const struct ph_mark_table *table = marker->table;
    size_t slice = 0;
    for (const struct ph_mark_entry *entry; (entry = ph_mark_table_next_run(table, &slice));) {
        if (ph_run_info(table->space, ph_mark_entry_first(entry))->kind != PH_KIND_MANAGED_MALLOC)
            continue;
        for (size_t index = 0; index < entry->words * (size_t)PH_WORD_BITS; index += PH_WORD_BITS)
            PH_FOR_EACH_BIT (bit, *ph_mark_word(&leaked, entry, index)) {
                const void *block = ph_mark_entry_block(table, entry, index + bit);
                if (visit)
                    visit(block, ph_is_unreached(table, block));
                else if (ph_is_unreached(table, block))
                    mark_from_leak(marker, block);
            }
    }
}

static void classify_leaks(struct ph_mark_pause *pause, struct ph_marker *marker) {
    const size_t size = marker->table->words * sizeof(uint64_t);
    if (!ph_metadata_grow(&leaked, size)) {
        pause->skip = PH_SKIP_FOR_MEMORY;
        return;
    }
    memcpy(leaked.data, marker->table->unreached.data, size);
    for_each_leak(marker, NULL);
    for_each_leak(marker, ((struct search *)pause)->visit);
    ph_metadata_unmap(&leaked);
}

static void mark_and_classify(struct ph_mark_pause *pause) {
    struct ph_marker marker;
    if (!ph_mark_begin_from_scratch(pause, &marker, &ph_main_mark_table))
        return;
    ph_mark_drain(&marker);
    if (ph_mark_pause_is_valid(pause, &marker))
        classify_leaks(pause, &marker);
    ph_mark_pause_is_valid(pause, &marker); /* sets `skip` if the classification was disturbed */
}

const char *ph_find_unreachable(ph_leak_visitor *visit) {
    if (ph_skips_locking)
        return "it was asked for inside fork or abort";
    /* Nothing is freed, so a wrong guess about a stack costs no more than a false report. */
    struct search search = {
        .pause = {.traced_kinds = ph_traced_kinds(true),
                  .trims_stacks = true,
                  .mark_more_roots = ph_weak_mark_all,
                  .on_roots_found = mark_and_classify},
        .visit = visit,
    };
    ph_dead_stack_prepare();
    ph_collector_lock_idle();
    search.pause.skip = ph_pause_check_preconditions();
    if (!search.pause.skip.reason) {
        ph_processors_refresh();
        ph_mark_pause_run(&search.pause);
        ph_mark_pause_admit_signals();
    }
    ph_unlock(&ph_collector_lock);
    return search.pause.skip.reason;
}
