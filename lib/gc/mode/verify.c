/* Compares a barrier's marking with a reference that is made while no other marker has work. */
#include "lib/base/options.h"
#include "lib/gc/mode/marking.h"

static struct ph_mark_table reference;

bool ph_verify_mark(struct ph_marking *marking) {
    struct ph_mark_pause *pause = &marking->pause;
    struct ph_marker marker;
    if (!ph_options.gc_verify)
        return true;
    if (!ph_stacks_withhold_roots(pause) || !ph_mark_begin_from_scratch(pause, &marker, &reference))
        return false;
    ph_mark_drain(&marker);
    return ph_mark_pause_is_valid(pause, &marker);
}

/*
 * Marks, without dispute, the blocks at the starts of slices that only the reference reached.
 * Zeroes followed by part of a pointer can pass for such an address, and whether a marking sees one
 * depends on which blocks it happens to scan side by side.
 */
static void mark_starts_of_slices(struct ph_marker *marker) {
    for (size_t slice = 0; slice < marker->table->slices; slice++) {
        const char *start = ph_slice_address(marker->table->space, slice);
        if (ph_is_unreached(marker->table, start) && !ph_is_unreached(&reference, start))
            ph_mark_pointer(marker, start);
    }
    ph_mark_drain(marker);
}

void ph_verify_compare(struct ph_marking *marking, struct ph_marker *marker) {
    if (!ph_options.gc_verify)
        return;
    mark_starts_of_slices(marker);
    const struct ph_mark_table *table = marker->table;
    size_t slice = 0;
    for (const struct ph_mark_entry *entry; (entry = ph_mark_table_next_run(table, &slice));) {
        for (size_t word = 0; word < entry->words; word++) {
            PH_FOR_EACH_BIT (bit, ph_mark_words(&table->unreached, entry)[word]) {
                const char *block = ph_mark_entry_block(table, entry, word * PH_WORD_BITS + bit);
                if (ph_is_unreached(&reference, block))
                    continue;
                marking->disputed_bytes += ph_mark_entry_size(table, entry);
                ph_mark_pointer(marker, block);
            }
        }
    }
    ph_weak_mark(marker, PH_NO_DEADLINE);
}
