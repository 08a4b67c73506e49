#include "lib/gc/verify.h"

#include "lib/base/options.h"

static struct ph_chart reference;

bool ph_verify_mark(struct ph_pause *pause) {
    struct ph_crew crew;
    if (!ph_options.gc_verify)
        return true;
    if (!ph_pause_start_marking(pause, &crew, &reference))
        return false;
    ph_mark_finish(&crew);
    return ph_pause_is_sure(pause, &crew);
}

/*
 * Zeroes and the low bytes of a pointer can pass for the address of a slot. Whether a marking sees
 * that depends on which blocks it happens to sift side by side, so it is no ground for a dispute.
 */
static void concede_starts_of_slots(struct ph_crew *crew) {
    for (size_t slot = 0; slot < crew->chart->slots; slot++) {
        const char *start = ph_slot_address(crew->chart->space, slot);
        if (ph_chart_is_unreached(crew->chart, start) && !ph_chart_is_unreached(&reference, start))
            ph_mark_pointer(crew, start);
    }
    ph_mark_finish(crew);
}

size_t ph_verify_compare(struct ph_crew *crew) {
    if (!ph_options.gc_verify)
        return 0;
    concede_starts_of_slots(crew);
    const struct ph_chart *chart = crew->chart;
    size_t disputed = 0, slot = 0;
    for (const struct ph_chart_entry *entry; (entry = ph_chart_next_run(chart, &slot));) {
        for (size_t word = 0; word < entry->words; word++) {
            PH_FOR_EACH_BIT (bit, ph_chart_words(&chart->unreached, entry)[word]) {
                const char *block = ph_chart_block(chart, entry, word * PH_WORD_BITS + bit);
                if (ph_chart_is_unreached(&reference, block))
                    continue;
                disputed += ph_chart_size(chart, entry);
                ph_mark_pointer(crew, block);
            }
        }
    }
    ph_mark_finish(crew);
    return disputed;
}
