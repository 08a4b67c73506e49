/*
 * The chart: what a trace knows of a space's blocks, drawn while the threads are stopped.
 *
 * It has an entry for each slot, which turns any address into a bit with one multiplication, and
 * two bitmaps. `unreached` starts with the blocks that could be garbage, and marking clears their
 * bits; what is left is the garbage. A block that is free, cached, or allocated later never has its
 * bit, so the sweep needs no further care. `grey` has blocks that wait to be scanned.
 *
 * Places are offsets from the space's base.
 */
#pragma once

#include "lib/heap/space.h"
#include "lib/os/pages.h"

/* The same in every slot of a run. All zero for any other slot, and word 0 is always zero. */
struct ph_chart_entry {
    uint64_t reciprocal; /* the class's; 0 for a large block */
    size_t origin;       /* of the first block, less `lead` */
    uint32_t word;       /* the run's first, in either bitmap */
    uint32_t size;       /* the class's; 0 for a large block */
    uint8_t words;
    uint8_t lead; /* see policies/padding.h */
    bool scanned; /* may hold pointers */
    bool queued;  /* this and `next` count only in a run's first slot */
    ph_slot next;
};

/* It starts zeroed, is never destroyed, and is drawn again for each trace. */
struct ph_chart {
    struct ph_space *space;
    size_t slots;
    size_t words;
    size_t pointer_free_bytes; /* live or cached, garbage included */
    struct ph_area entries, unreached, grey;
    ph_slot queue; /* of runs with grey blocks; a large block needs no grey bit */
};

/*
 * With every lock. Blocks of the kinds that have a bit in `traced_kinds` start unreached. The rest
 * are roots, and start grey. False if memory has run out.
 */
bool ph_chart_draw(struct ph_chart *chart, struct ph_space *space, unsigned traced_kinds);

/* With no lock: about how much more memory it would take to draw the chart now. */
size_t ph_chart_shortfall(const struct ph_chart *chart, const struct ph_space *space);

/* In the blocks that are unreached. */
size_t ph_chart_unreached_bytes(const struct ph_chart *chart);

/* In place of finishing the marking, which otherwise is what leaves no block grey. */
void ph_chart_abandon(struct ph_chart *chart);

/*
 * Takes the blocks that overlap a range off the chart, so that they are neither scanned nor
 * garbage. Returns a range that holds them all.
 */
struct ph_range ph_chart_pin(struct ph_chart *chart, struct ph_range range);

static inline struct ph_chart_entry *ph_chart_entry(const struct ph_chart *chart, size_t slot) {
    return (struct ph_chart_entry *)chart->entries.data + slot;
}

static inline _Atomic uint64_t *ph_chart_word(const struct ph_area *bitmap,
                                              const struct ph_chart_entry *entry, size_t index) {
    return (_Atomic uint64_t *)bitmap->data + entry->word + index / PH_WORD_BITS;
}

static inline size_t ph_chart_index(const struct ph_chart_entry *entry, size_t offset) {
    return (offset - entry->origin) * entry->reciprocal >> PH_RECIPROCAL_SHIFT;
}

static inline size_t ph_chart_offset(const struct ph_chart_entry *entry, size_t index) {
    return entry->origin + entry->lead + index * entry->size;
}

static inline ph_slot ph_chart_first(const struct ph_chart_entry *entry) {
    return (ph_slot)(ph_chart_offset(entry, 0) >> PH_SLOT_SHIFT);
}

static inline char *ph_chart_block(const struct ph_chart *chart, const struct ph_chart_entry *entry,
                                   size_t index) {
    return (char *)ph_base(chart->space) + ph_chart_offset(entry, index);
}

static inline size_t ph_chart_size(const struct ph_chart *chart,
                                   const struct ph_chart_entry *entry) {
    const ph_slot first = ph_chart_first(entry);
    return entry->size ? entry->size
                       : ph_slot_bytes(first + ph_run_length(chart->space, first)) -
                             ph_chart_offset(entry, 0);
}

/* The entry of the first run that starts at or after `*slot`, which then steps past its start. */
const struct ph_chart_entry *ph_chart_next_run(const struct ph_chart *chart, size_t *slot);

void ph_chart_enqueue(struct ph_chart *chart, ph_slot first);
/* NULL if the queue is empty. */
const struct ph_chart_entry *ph_chart_dequeue(struct ph_chart *chart);

/* These take any address in a block. Only the first is safe on others. One thread at a time. */
bool ph_chart_is_unreached(const struct ph_chart *chart, const void *address);
void ph_chart_set_unreached(struct ph_chart *chart, const void *address, bool unreached);
