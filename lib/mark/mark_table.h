/*
 * The mark table: the marker's own copy of which blocks a space has, and their mark bits.
 * table_sync.h builds it from the heap.
 *
 * An entry for each slice turns any offset from the space's base into a bit, with one
 * multiplication. The bitmap `unreached` starts with the blocks that could be garbage. Marking
 * clears their bits, and what is left is the garbage. After the last sync, made in a pause, no
 * block that is free, cached or allocated later has its bit set, so the sweep needs no further
 * care. The bitmap `grey` has marked blocks that wait to be scanned and are on no worker's stack.
 *
 * An incremental table is synced again and again while the program runs. It also has the bitmap
 * `known`: the blocks that were in use at the last sync. A known block is unreached or else marked.
 */
#pragma once

#include "lib/heap/block_table.h"
#include "lib/heap/space/space.h"
#include "lib/os/vm/page_reader.h"
#include "policies/heap/padding.h"

/*
 * Every slice of a run has the same entry. Any other slice has a zero entry, which leads to word 0
 * of a bitmap. That word is always zero, so the marker need not test for such slices.
 */
struct ph_mark_entry {
    uint64_t reciprocal; /* the class's; 0 for a large block */
    size_t origin;       /* the first block's offset, less `lead` */
    uint32_t word;       /* the index of the run's first word in each bitmap */
    uint32_t size;       /* the class's; 0 for a large block */
    uint32_t item_bits;  /* the low bits of its blocks' mark items (workers.h) */
    uint8_t words;
    uint8_t lead;      /* how far before a block a pointer to it may lie (pointer_rule.h) */
    bool has_pointers; /* may have, and so is scanned */
    uint8_t kind;      /* enum ph_kind */
};

/* Among the bits of a mark item's size: the block is to be scanned by its type (exact.h). */
enum { PH_ITEM_IS_TYPED = 1 << 19 };
_Static_assert(PH_CLASS_MAX_SIZE < (size_t)PH_ITEM_IS_TYPED, "a class's size must fit below it");

/* A CARD is a part of a slice. A set of them names the typed blocks that need more work. */
enum { PH_CARD_SIZE = PH_SLICE_SIZE / PH_WORD_BITS };

enum ph_card_set {
    PH_CARDS_WEAK,    /* a weak field's target was unreached (weak_fields.h) */
    PH_CARDS_CALLING, /* a block starts here that is traced by calling the program (exact.h) */
    PH_CARDS_DUE,     /* such a call has yet to be made */
    PH_CARD_SETS,
};

/* More about a run, kept only for its first slice. */
struct ph_mark_head {
    uint32_t count; /* a span's blocks in use, or a large block's slices */
    ph_slice next;  /* 0 if not queued; the queue's last names itself. It outlives the run */
};

/* How writes to a slice are tracked. They must be once any block in it has been scanned. */
enum ph_track_mode {
    PH_TRACK_NONE,
    PH_TRACK_SPARSE, /* most of its pages may be blank */
    PH_TRACK_DENSE,
};

/*
 * A slice is BUSY for some cycles after the program has faulted on several of its pages. Lifting
 * and restoring its protection in each cycle then costs less than the faults would.
 */
struct ph_protection {
    uint8_t is_on : 1; /* some of the slice may be write-protected */
    uint8_t busy_cycles : 7;
};

/* The extra word is for the two blocks, which do not exist, that a span's tail can name. */
enum { PH_MAX_RUN_WORDS = PH_SLICE_SIZE / PH_MIN_ALIGNMENT / PH_WORD_BITS + 1 };

/* Further bits of `traced_kinds`. The first two are for lib/gc/probation/probation.h. */
enum {
    PH_TRACE_BY_SITE = 1 << PH_KINDS, /* malloc's blocks are roots unless their site is reclaimed */
    PH_TRACE_AS_SURVEY = 2 << PH_KINDS,      /* unreached blocks will be counted, and not freed */
    PH_TRACE_WITHOUT_MALLOC = 4 << PH_KINDS, /* malloc's blocks are not scanned, unless traced */
};

static inline bool ph_is_survey(unsigned traced_kinds) {
    return traced_kinds & PH_TRACE_AS_SURVEY;
}

/* A table starts zeroed and is never destroyed. */
struct ph_mark_table {
    struct ph_space *space;
    unsigned traced_kinds; /* a bit for each; blocks of other kinds are roots, and start grey */
    bool is_incremental;
    bool is_stopped;              /* the sync that is under way is made in a pause */
    size_t slices, synced_slices; /* the second is how far any sync has come */
    size_t words;
    size_t pointer_free_bytes; /* live or cached, garbage included */
    struct ph_metadata_mapping entries, heads;
    struct ph_metadata_mapping
        track_modes; /* a byte for each slice; workers store to it, relaxed */
    struct ph_metadata_mapping protections; /* a struct ph_protection for each slice */
    struct ph_metadata_mapping known, unreached, grey;
    struct ph_metadata_mapping cards;    /* a word for each slice and set; any worker sets bits */
    atomic_bool has_cards[PH_CARD_SETS]; /* false only if the set is empty */
    bool keeps_weak_targets;             /* weak fields count as strong */
    ph_slice queue; /* of runs with grey blocks; a large block needs no grey bit */
    uint32_t free_words[PH_MAX_RUN_WORDS + 1]; /* a free list for each length, through `known` */
};

/* Returns the total size of the unreached blocks. */
size_t ph_unreached_bytes(const struct ph_mark_table *table);

/*
 * Erases the blocks that overlap a range from the table, so that they are neither scanned nor
 * garbage. Returns a range that holds them all.
 */
struct ph_range ph_mark_table_pin(struct ph_mark_table *table, struct ph_range range);

static inline struct ph_mark_entry *ph_mark_entry(const struct ph_mark_table *table, size_t slice) {
    return (struct ph_mark_entry *)table->entries.data + slice;
}

static inline struct ph_mark_head *ph_mark_head(const struct ph_mark_table *table, size_t slice) {
    return (struct ph_mark_head *)table->heads.data + slice;
}

static inline _Atomic uint8_t *ph_track_mode(const struct ph_mark_table *table, size_t slice) {
    return (_Atomic uint8_t *)table->track_modes.data + slice;
}

static inline _Atomic uint64_t *ph_cards(const struct ph_mark_table *table, enum ph_card_set set,
                                         size_t slice) {
    return (_Atomic uint64_t *)table->cards.data + slice * PH_CARD_SETS + set;
}

static inline void ph_set_card(struct ph_mark_table *table, enum ph_card_set set, size_t offset) {
    _Atomic uint64_t *cards = ph_cards(table, set, offset >> PH_SLICE_SHIFT);
    const uint64_t bit = ph_bit(offset / PH_CARD_SIZE);
    if (atomic_load_explicit(cards, memory_order_relaxed) & bit)
        return;
    atomic_fetch_or_explicit(cards, bit, memory_order_relaxed);
    atomic_store_explicit(&table->has_cards[set], true, memory_order_relaxed);
}

static inline struct ph_protection *ph_protection_of(const struct ph_mark_table *table,
                                                     size_t slice) {
    return (struct ph_protection *)table->protections.data + slice;
}

/* Returns a run's words in a bitmap, for use while there is no other worker. */
static inline uint64_t *ph_mark_words(const struct ph_metadata_mapping *bitmap,
                                      const struct ph_mark_entry *entry) {
    return (uint64_t *)bitmap->data + entry->word;
}

static inline _Atomic uint64_t *ph_mark_word(const struct ph_metadata_mapping *bitmap,
                                             const struct ph_mark_entry *entry, size_t index) {
    return (_Atomic uint64_t *)bitmap->data + entry->word + index / PH_WORD_BITS;
}

/* Returns a run's entry, but for `word`. A large block has class 0, and an offset in its run. */
static inline struct ph_mark_entry ph_mark_entry_for(ph_slice first, enum ph_kind kind,
                                                     size_t size_class, size_t offset) {
    /* An address in a span's tail, or in the lead after that, names a block that does not exist. */
    enum { PHANTOM_BLOCKS = 2 };
    struct ph_mark_entry entry = {
        .origin = ph_slice_bytes(first),
        .words = 1,
        .has_pointers = ph_kinds[kind].is_scanned,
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
    entry.item_bits = entry.size | (ph_kinds[kind].is_typed ? PH_ITEM_IS_TYPED : 0);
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

/* Returns how a block table finds a run's blocks (lib/heap/block_table.h). */
static inline size_t ph_mark_entry_shift(const struct ph_mark_entry *entry) {
    return entry->size ? ph_log2(entry->size) : PH_LARGE_BLOCK_SHIFT;
}

/* Returns the first run that starts at or after `*slice`, or NULL, and advances `*slice`. */
const struct ph_mark_entry *ph_mark_table_next_run(const struct ph_mark_table *table,
                                                   size_t *slice);

/* Queues a run that has grey blocks, unless it is queued already. */
void ph_mark_table_enqueue(struct ph_mark_table *table, ph_slice first);

/* Takes a run from the queue, which is not empty. The entry is zero if the run has been erased. */
const struct ph_mark_entry *ph_mark_table_dequeue(struct ph_mark_table *table);

/* Sets the track mode of the slices that some bytes lie in. */
void ph_set_track_mode(const struct ph_mark_table *table, size_t offset, size_t size,
                       enum ph_track_mode mode);

/* Takes their types from a run's unreached blocks, if they have any, before those are freed. */
void ph_mark_table_erase_types(const struct ph_mark_table *table,
                               const struct ph_mark_entry *entry);

/* Erases the block at an address, if any. It is neither scanned nor garbage until the next sync. */
void ph_mark_table_erase_block(struct ph_mark_table *table, const void *block);

/* For one thread at a time. The address may be anywhere in a block; the query takes any address. */
bool ph_is_unreached(const struct ph_mark_table *table, const void *address);
void ph_set_unreached(struct ph_mark_table *table, const void *address, bool unreached);
