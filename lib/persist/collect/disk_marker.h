/*
 * A tour: finds the blocks of a view that nothing leads to, and counts what it meets on the way.
 *
 * It is the marker of lib/trace for a heap that is not in memory, with the same sieve, the same
 * chart entries and so the same idea of a pointer. Its bitmaps are in its work (work.h), and it
 * sees the heap through a window (window.h). A block that is marked while its page is in the window
 * is scanned at once; any other turns grey, and waits until the tour comes by, in address order.
 *
 *   1. It marks from each named root in turn, and then from the HELD blocks (enum ph_held_by).
 *   2. It counts what is still unreached. That is garbage, unless a page was lost.
 *   3. If one was, it marks from each ORPHAN, so that only the heads of their structures are left.
 *
 * Places are offsets from the heap's base. A function that returns false has said why in the view.
 */
#pragma once

#include "lib/mark/mark_table.h"
#include "lib/os/vm/pointer_filter.h"
#include "lib/persist/collect/read_cache.h"

enum ph_disk_stage {
    PH_DISK_STAGE_ROOTS,
    PH_DISK_STAGE_HELD,
    PH_DISK_STAGE_COUNT,
    PH_DISK_STAGE_ORPHANS,
    PH_DISK_STAGE_DONE
};

/* Changes to what counts as a pointer. */
enum ph_disk_rule {
    PH_RULE_PAST_END = 1, /* it also means the block that ends there */
    PH_RULE_ALIGNED = 2,  /* in the heap, it lies at a multiple of 8 */
};

/* Whether a tour with these rules keeps all that one with those does. */
static inline bool ph_rules_cover(uint64_t these, uint64_t those) {
    return !(those & ~these & PH_RULE_PAST_END) && !(these & ~those & PH_RULE_ALIGNED);
}

/*
 * Which blocks the bitmap of held ones has. Most pointers to a block also lie just past the end of
 * its neighbour. Followed at once, those would credit one root with the blocks of all the others.
 */
enum ph_held_by {
    PH_HELD_NONE,
    PH_HELD_BY_PROGRAM,
    PH_HELD_PAST_END, /* a pointer just past their end was met while the roots were followed */
};

/* The start of the work. It is part of the file's format, as are the next two. */
struct ph_disk_progress {
    uint64_t snapshot, slices, words, roots;
    uint64_t held_by;     /* enum ph_held_by */
    uint64_t rules;       /* enum ph_disk_rule */
    uint64_t stage;       /* enum ph_disk_stage */
    uint64_t next;        /* the root, slice or place that the stage goes on from */
    uint64_t orphan;      /* the one that is being marked from, or 0 */
    uint64_t roots_apart; /* these have a tally each; the rest were followed together */
    uint64_t read_bytes, salvaged_pages, lost_pages, first_lost;
    uint64_t outside_words, first_outside; /* that seem to point at the process's own memory */
    struct ph_block_total used, reached, unreached, other_roots, held;
    /* Large blocks are class 0. */
    struct ph_class_usage {
        struct ph_block_total used, unreached;
        uint64_t run_bytes;
    } classes[PH_CLASS_END];
};

/* What a root leads to, and no root before it does. */
struct ph_root_usage {
    struct ph_root root;
    struct ph_block_total reached;
};

/* A word of each bitmap. */
struct ph_disk_marks {
    uint64_t unreached, grey;
};

struct ph_disk_marker_settings {
    size_t memory_bytes;
    uint64_t token; /* for work on disk, or 0 */
    unsigned rules;
    const struct ph_bitset *held; /* a bit for each PH_MIN_ALIGNMENT bytes; or NULL */
};

/* It starts zeroed, is never destroyed, and can be started again. */
struct ph_disk_marker {
    struct ph_view view; /* the caller sets it */
    /* May be NULL. Hears of each block as it is reached, from a place or else from 0. */
    void (*observe)(size_t block, size_t from);

    struct ph_disk_progress progress;
    struct ph_mark_state_layout {
        size_t roots, pending, slice_entries, sums, marks, held, end;
    } layout; /* of the work */
    struct ph_mark_state work;
    struct ph_read_cache window;
    struct ph_pointer_filter filter;
    uintptr_t outside_from;             /* the lowest address that programs and the kernel choose */
    struct ph_metadata_mapping entries; /* a struct ph_mark_entry for each slice, and two more */
    struct ph_metadata_mapping roots;   /* of struct ph_root_usage */
    struct ph_buffer listed;
    struct ph_group group;

    /* The work list: spans that have grey blocks, and slices of large blocks that wait. */
    struct ph_bitset pending;
    size_t pending_count, cursor;
    struct ph_metadata_mapping stack; /* of ph_mark_item */
    size_t depth;
    size_t scanning, effort;
    struct ph_block_total credited; /* how much of `reached` has been added to some root's tally */
};

/* Reads the view's tables. */
bool ph_disk_marker_start(struct ph_disk_marker *marker, struct ph_disk_marker_settings settings);

/* From a save. Sets the view's `as_of` and `slices`. */
bool ph_disk_marker_resume(struct ph_disk_marker *marker, struct ph_mark_state_header head,
                           size_t memory_bytes);

/* Effort is counted in bytes scanned. This much takes about a millisecond. */
enum { PH_DEFAULT_STEP_EFFORT = 2 * 1024 * 1024 };
bool ph_disk_marker_step(struct ph_disk_marker *marker, size_t effort);

static inline bool ph_disk_marker_is_done(const struct ph_disk_marker *marker) {
    return marker->progress.stage == PH_DISK_STAGE_DONE;
}

bool ph_disk_marker_save(struct ph_disk_marker *marker);

/* These give its memory back. `progress` stays, and after the first so do the roots' tallies. */
void ph_disk_marker_shrink(struct ph_disk_marker *marker);
void ph_disk_marker_end(struct ph_disk_marker *marker);

static inline struct ph_root_usage *ph_disk_root(const struct ph_disk_marker *marker,
                                                 size_t index) {
    return (struct ph_root_usage *)marker->roots.data + index;
}

PH_INLINE struct ph_mark_entry *ph_disk_entry(const struct ph_disk_marker *marker, size_t slice) {
    return (struct ph_mark_entry *)marker->entries.data + slice;
}

/* The slice's entry in the view's tables. */
static inline struct ph_slice_entry ph_disk_slice(struct ph_disk_marker *marker, size_t slice) {
    return *(const struct ph_slice_entry *)ph_mark_state_at(
        &marker->work, marker->layout.slice_entries + slice * sizeof(struct ph_slice_entry));
}

/* Where the work has the marks of a run's block. */
PH_INLINE size_t ph_disk_marks_offset(const struct ph_disk_marker *marker,
                                      const struct ph_mark_entry *entry, size_t index) {
    return marker->layout.marks +
           (entry->word + index / PH_WORD_BITS) * sizeof(struct ph_disk_marks);
}

PH_INLINE uint64_t ph_disk_unreached(struct ph_disk_marker *marker,
                                     const struct ph_mark_entry *entry, size_t index) {
    return ((const struct ph_disk_marks *)ph_mark_state_at(
                &marker->work, ph_disk_marks_offset(marker, entry, index)))
        ->unreached;
}

/* The entry of the run that starts in a slice, or NULL. */
static inline const struct ph_mark_entry *ph_disk_run(const struct ph_disk_marker *marker,
                                                      size_t slice) {
    const struct ph_mark_entry *entry = ph_disk_entry(marker, slice);
    return entry->words && ph_mark_entry_first(entry) == slice ? entry : NULL;
}

static inline size_t ph_disk_block_size(struct ph_disk_marker *marker,
                                        const struct ph_mark_entry *entry) {
    return entry->size ? entry->size
                       : ph_entry_block_size(ph_disk_slice(marker, ph_mark_entry_first(entry)));
}

static inline size_t ph_disk_held_offset(const struct ph_disk_marker *marker,
                                         const struct ph_mark_entry *entry, size_t index) {
    return marker->layout.held + (entry->word + index / PH_WORD_BITS) * sizeof(uint64_t);
}

static inline struct ph_class_usage *ph_disk_class(struct ph_disk_marker *marker,
                                                   const struct ph_mark_entry *entry) {
    return &marker->progress.classes[entry->size ? ph_class_of(entry->size) : 0];
}

static inline void ph_amount_add(struct ph_block_total *tally, size_t blocks, size_t size) {
    tally->blocks += blocks;
    tally->bytes += blocks * size;
}
