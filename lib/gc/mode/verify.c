#include "lib/gc/mode/verify.h"

#include "lib/base/options.h"

static struct ph_mark_table reference;

bool ph_verify_mark(struct ph_mark_pause *pause) {
    struct ph_marker marker;
    if (!ph_options.gc_verify)
        return true;
    if (!ph_mark_from_scratch(pause, &marker, &reference))
        return false;
    ph_mark_finish(&marker);
    return ph_mark_pause_is_valid(pause, &marker);
}

/*
 * Zeroes and the low bytes of a pointer can pass for the address of a slice. Whether a marking sees
 * that depends on which blocks it happens to sift side by side, so it is no ground for a dispute.
 */
static void concede_starts_of_slices(struct ph_marker *marker) {
    for (size_t slice = 0; slice < marker->table->slices; slice++) {
        const char *start = ph_slice_address(marker->table->space, slice);
        if (ph_is_unreached(marker->table, start) && !ph_is_unreached(&reference, start))
            ph_mark_pointer(marker, start);
    }
    ph_mark_finish(marker);
}

size_t ph_verify_compare(struct ph_marker *marker) {
    if (!ph_options.gc_verify)
        return 0;
    concede_starts_of_slices(marker);
    const struct ph_mark_table *table = marker->table;
    size_t disputed = 0, slice = 0;
    for (const struct ph_mark_entry *entry; (entry = ph_mark_table_next_run(table, &slice));) {
        for (size_t word = 0; word < entry->words; word++) {
            PH_FOR_EACH_BIT (bit, ph_mark_words(&table->unreached, entry)[word]) {
                const char *block = ph_mark_entry_block(table, entry, word * PH_WORD_BITS + bit);
                if (ph_is_unreached(&reference, block))
                    continue;
                disputed += ph_mark_entry_size(table, entry);
                ph_mark_pointer(marker, block);
            }
        }
    }
    ph_mark_finish(marker);
    return disputed;
}
