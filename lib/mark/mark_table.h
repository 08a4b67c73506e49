/*
 * The chart: what a trace knows of a space's blocks (draw.h says how it learns that).
 *
 * It has an entry for each slice, which turns any address into a bit with one multiplication, and
 * three bitmaps. `unreached` starts with the blocks that could be garbage, and marking clears their
 * bits; what is left is the garbage. A block that is free, cached, or allocated later never has its
 * bit, so the sweep needs no further care. `grey` has blocks that wait to be scanned.
 *
 * A chart that is KEPT is brought up to date while the program runs on. It also has `known`, the
 * blocks that were in use when it last looked. Those that are not unreached are marked.
 *
 * Places are offsets from the space's base.
 */
#pragma once

#include "lib/heap/space/space.h"
#include "lib/os/vm/page_reader.h"
#include "policies/heap/padding.h"

/* The same in every slice of a run. All zero for any other slice, and word 0 is always zero. */
struct ph_mark_entry {
    uint64_t reciprocal; /* the class's; 0 for a large block */
    size_t origin;       /* of the first block, less `lead` */
    uint32_t word;       /* the run's first, in either bitmap */
    uint32_t size;       /* the class's; 0 for a large block */
    uint8_t words;
    uint8_t lead; /* see policies/heap/padding.h */
    bool scanned; /* may hold pointers */
    uint8_t kind; /* enum ph_kind */
};

/* These count only in a run's first slice. */
struct ph_mark_head {
    uint32_t count; /* a span's blocks in use, or a large block's slices */
    ph_slice next;  /* in the queue, where the last names itself; else 0. It outlives the run */
};

/* Whether writes to a slice matter, which they do once a block in it has been scanned. */
enum ph_scan_state {
    PH_UNSCANNED,
    PH_SCANNED_SPARSE, /* most of its pages may be blank */
    PH_SCANNED_DENSE,
};

/* With the two blocks, which do not exist, that an address in a span's tail can name. */
enum { PH_MAX_RUN_WORDS = PH_SLICE_SIZE / PH_MIN_ALIGNMENT / PH_WORD_BITS + 1 };

/* It starts zeroed and is never destroyed. */
struct ph_mark_table {
    struct ph_space *space;
    unsigned traced_kinds; /* a bit for each; blocks of the others are roots, and start grey */
    bool is_incremental;
    size_t slices, drawn_slices; /* the second is how far it has ever looked */
    size_t words;
    size_t pointer_free_bytes; /* live or cached, garbage included */
    struct ph_metadata_mapping entries, heads;
    struct ph_metadata_mapping states; /* a byte for each slice; workers store to it, relaxed */
    struct ph_metadata_mapping
        was_cleared; /* a bool for each slice: its pages may be clean (dirt.h) */
    struct ph_metadata_mapping known, unreached, grey;
    ph_slice queue; /* of runs with grey blocks; a large block needs no grey bit */
    uint32_t spare_words[PH_MAX_RUN_WORDS + 1]; /* by length; linked through `known` */
};

/* In the blocks that are unreached. */
size_t ph_unreached_bytes(const struct ph_mark_table *table);

/*
 * Takes the blocks that overlap a range off the chart, so that they are neither scanned nor
 * garbage. Returns a range that holds them all.
 */
struct ph_range ph_mark_table_pin(struct ph_mark_table *table, struct ph_range range);

static inline struct ph_mark_entry *ph_mark_entry(const struct ph_mark_table *table, size_t slice) {
    return (struct ph_mark_entry *)table->entries.data + slice;
}

static inline struct ph_mark_head *ph_mark_head(const struct ph_mark_table *table, size_t slice) {
    return (struct ph_mark_head *)table->heads.data + slice;
}

static inline _Atomic uint8_t *ph_scan_state(const struct ph_mark_table *table, size_t slice) {
    return (_Atomic uint8_t *)table->states.data + slice;
}

/* A run's words in a bitmap, for use while there is no other worker. */
static inline uint64_t *ph_mark_words(const struct ph_metadata_mapping *bitmap,
                                      const struct ph_mark_entry *entry) {
    return (uint64_t *)bitmap->data + entry->word;
}

static inline _Atomic uint64_t *ph_mark_word(const struct ph_metadata_mapping *bitmap,
                                             const struct ph_mark_entry *entry, size_t index) {
    return (_Atomic uint64_t *)bitmap->data + entry->word + index / PH_WORD_BITS;
}

/* All but its `word`. A large block has class 0, and an offset in its run. */
static inline struct ph_mark_entry ph_mark_entry_for(ph_slice first, enum ph_kind kind,
                                                     size_t size_class, size_t offset) {
    /* An address in a span's tail, or in the lead after that, names a block that does not exist. */
    enum { PHANTOM_BLOCKS = 2 };
    struct ph_mark_entry entry = {
        .origin = ph_slice_bytes(first),
        .words = 1,
        .scanned = ph_kinds[kind].is_scanned,
        .kind = (uint8_t)kind,
    };
    if (size_class) {
        const struct ph_class *of_span = &ph_classes[size_class];
        entry.reciprocal = of_span->reciprocal;
        entry.size = of_span->size;
        entry.words += (uint8_t)((of_span->span_blocks + PHANTOM_BLOCKS - 1) / PH_WORD_BITS);
    } else {
        entry.origin += offset;
    }
    if (ph_kinds[kind].has_lead)
        entry.lead = (uint8_t)ph_lead(entry.size ? entry.size : SIZE_MAX);
    entry.origin -= entry.lead;
    return entry;
}

static inline size_t ph_mark_entry_index(const struct ph_mark_entry *entry, size_t offset) {
    return (offset - entry->origin) * entry->reciprocal >> PH_RECIPROCAL_SHIFT;
}

static inline size_t ph_mark_entry_offset(const struct ph_mark_entry *entry, size_t index) {
    return entry->origin + entry->lead + index * entry->size;
}

static inline ph_slice ph_mark_entry_first(const struct ph_mark_entry *entry) {
    return (ph_slice)(ph_mark_entry_offset(entry, 0) >> PH_SLICE_SHIFT);
}

static inline char *ph_mark_entry_block(const struct ph_mark_table *table,
                                        const struct ph_mark_entry *entry, size_t index) {
    return (char *)ph_base(table->space) + ph_mark_entry_offset(entry, index);
}

static inline size_t ph_mark_entry_size(const struct ph_mark_table *table,
                                        const struct ph_mark_entry *entry) {
    const ph_slice first = ph_mark_entry_first(entry);
    return entry->size ? entry->size
                       : ph_slice_bytes(first + ph_mark_head(table, first)->count) -
                             ph_mark_entry_offset(entry, 0);
}

/* The entry of the first run that starts at or after `*slice`, which then steps past its start. */
const struct ph_mark_entry *ph_mark_table_next_run(const struct ph_mark_table *table,
                                                   size_t *slice);

void ph_mark_table_enqueue(struct ph_mark_table *table, ph_slice first);
/* The queue is not empty. The entry is all zero if the run has left the chart since. */
const struct ph_mark_entry *ph_mark_table_dequeue(struct ph_mark_table *table);

/* Sets the state of the slices that some bytes lie in. */
void ph_set_scan_state(const struct ph_mark_table *table, size_t offset, size_t size,
                       enum ph_scan_state state);

/* Takes any address. Its block will be neither scanned nor garbage, unless it is drawn again. */
void ph_mark_table_erase_block(struct ph_mark_table *table, const void *block);

/* These take any address in a block. Only the first is safe on others. One thread at a time. */
bool ph_is_unreached(const struct ph_mark_table *table, const void *address);
void ph_set_unreached(struct ph_mark_table *table, const void *address, bool unreached);
