/*
 * A tour: finds the blocks of a view that nothing leads to, and counts what it meets on the way.
 *
 * It is the marker of lib/trace for a heap that is not in memory, with the same sieve, the same
 * chart entries and so the same idea of a pointer. Its bitmaps are in its work (work.h), and it
 * sees the heap through a window (window.h). A block that is marked while its page is in the window
 * is scanned at once; any other turns grey, and waits until the tour comes by, in address order.
 *
 *   1. It marks from each named root in turn, and then from the HELD blocks (enum ph_tour_held).
 *   2. It counts what is still unreached. That is garbage, unless a page was lost.
 *   3. If one was, it marks from each ORPHAN, so that only the heads of their structures are left.
 *
 * Places are offsets from the heap's base. A function that returns false has said why in the view.
 */
#pragma once

#include "lib/os/sieve.h"
#include "lib/persist/window.h"
#include "lib/trace/chart.h"

enum ph_tour_stage { PH_TOUR_ROOTS, PH_TOUR_HELD, PH_TOUR_COUNT, PH_TOUR_ORPHANS, PH_TOUR_DONE };

/* Changes to what counts as a pointer. */
enum ph_tour_rule {
    PH_TOUR_PAST_END = 1, /* it also means the block that ends there */
    PH_TOUR_ALIGNED = 2,  /* in the heap, it lies at a multiple of 8 */
};

/* Whether a tour with these rules keeps all that one with those does. */
static inline bool ph_rules_cover(uint64_t these, uint64_t those) {
    return !(those & ~these & PH_TOUR_PAST_END) && !(these & ~those & PH_TOUR_ALIGNED);
}

/*
 * Which blocks the bitmap of held ones has. Most pointers to a block also lie just past the end of
 * its neighbour. Followed at once, those would credit one root with the blocks of all the others.
 */
enum ph_tour_held {
    PH_HELD_NONE,
    PH_HELD_BY_PROGRAM,
    PH_HELD_PAST_END, /* a pointer just past their end was met while the roots were followed */
};

/* The start of the work. It is part of the file's format, as are the next two. */
struct ph_progress {
    uint64_t snapshot, slots, words, roots;
    uint64_t held_by;     /* enum ph_tour_held */
    uint64_t rules;       /* enum ph_tour_rule */
    uint64_t stage;       /* enum ph_tour_stage */
    uint64_t next;        /* the root, slot or place that the stage goes on from */
    uint64_t orphan;      /* the one that is being marked from, or 0 */
    uint64_t roots_apart; /* these have a tally each; the rest were followed together */
    uint64_t read_bytes, salvaged_pages, lost_pages, first_lost;
    uint64_t outside_words, first_outside; /* that seem to point at the process's own memory */
    struct ph_amount used, reached, unreached, other_roots, held;
    /* Large blocks are class 0. */
    struct ph_class_tally {
        struct ph_amount used, unreached;
        uint64_t run_bytes;
    } classes[PH_CLASS_END];
};

/* What a root leads to, and no root before it does. */
struct ph_root_tally {
    struct ph_root root;
    struct ph_amount reached;
};

/* A word of each bitmap. */
struct ph_marks {
    uint64_t unreached, grey;
};

struct ph_tour_settings {
    size_t memory_bytes;
    uint64_t token; /* for work on disk, or 0 */
    unsigned rules;
    const struct ph_bits *held; /* a bit for each PH_MIN_ALIGNMENT bytes; or NULL */
};

/* It starts zeroed, is never destroyed, and can be started again. */
struct ph_tour {
    struct ph_view view; /* the caller sets it */
    /* May be NULL. Hears of each block as it is reached, from a place or else from 0. */
    void (*observe)(size_t block, size_t from);

    struct ph_progress progress;
    struct ph_layout {
        size_t roots, pending, slot_entries, sums, marks, held, end;
    } layout; /* of the work */
    struct ph_work work;
    struct ph_window window;
    struct ph_sieve sieve;
    uintptr_t outside_from; /* the lowest address that programs and the kernel choose */
    struct ph_area entries; /* a struct ph_chart_entry for each slot, and two more */
    struct ph_area roots;   /* of struct ph_root_tally */
    struct ph_buffer listed;
    struct ph_group group;

    /* The work list: spans that have grey blocks, and slots of large blocks that wait. */
    struct ph_bits pending;
    size_t pending_count, cursor;
    struct ph_area stack; /* of ph_item */
    size_t depth;
    size_t scanning, effort;
    struct ph_amount credited; /* how much of `reached` has been added to some root's tally */
};

/* Reads the view's tables. */
bool ph_tour_start(struct ph_tour *tour, struct ph_tour_settings settings);

/* From a save. Sets the view's `as_of` and `slots`. */
bool ph_tour_resume(struct ph_tour *tour, struct ph_work_head head, size_t memory_bytes);

/* Effort is counted in bytes scanned. This much takes about a millisecond. */
enum { PH_USUAL_EFFORT = 2 * 1024 * 1024 };
bool ph_tour_step(struct ph_tour *tour, size_t effort);

static inline bool ph_tour_is_done(const struct ph_tour *tour) {
    return tour->progress.stage == PH_TOUR_DONE;
}

bool ph_tour_save(struct ph_tour *tour);

/* These give its memory back. `progress` stays, and after the first so do the roots' tallies. */
void ph_tour_retire(struct ph_tour *tour);
void ph_tour_end(struct ph_tour *tour);

static inline struct ph_root_tally *ph_tour_root(const struct ph_tour *tour, size_t index) {
    return (struct ph_root_tally *)tour->roots.data + index;
}

PH_INLINE struct ph_chart_entry *ph_tour_entry(const struct ph_tour *tour, size_t slot) {
    return (struct ph_chart_entry *)tour->entries.data + slot;
}

/* The slot's entry in the view's tables. */
static inline struct ph_slot_entry ph_tour_slot(struct ph_tour *tour, size_t slot) {
    return *(const struct ph_slot_entry *)ph_work_at(
        &tour->work, tour->layout.slot_entries + slot * sizeof(struct ph_slot_entry));
}

/* Where the work has the marks of a run's block. */
PH_INLINE size_t ph_tour_marks_at(const struct ph_tour *tour, const struct ph_chart_entry *entry,
                                  size_t index) {
    return tour->layout.marks + (entry->word + index / PH_WORD_BITS) * sizeof(struct ph_marks);
}

PH_INLINE uint64_t ph_tour_unreached(struct ph_tour *tour, const struct ph_chart_entry *entry,
                                     size_t index) {
    return ((const struct ph_marks *)ph_work_at(&tour->work, ph_tour_marks_at(tour, entry, index)))
        ->unreached;
}

/* The entry of the run that starts in a slot, or NULL. */
static inline const struct ph_chart_entry *ph_tour_run(const struct ph_tour *tour, size_t slot) {
    const struct ph_chart_entry *entry = ph_tour_entry(tour, slot);
    return entry->words && ph_chart_first(entry) == slot ? entry : NULL;
}

static inline size_t ph_tour_block_size(struct ph_tour *tour, const struct ph_chart_entry *entry) {
    return entry->size ? entry->size
                       : ph_entry_block_size(ph_tour_slot(tour, ph_chart_first(entry)));
}

static inline size_t ph_tour_held_at(const struct ph_tour *tour, const struct ph_chart_entry *entry,
                                     size_t index) {
    return tour->layout.held + (entry->word + index / PH_WORD_BITS) * sizeof(uint64_t);
}

static inline struct ph_class_tally *ph_tour_class(struct ph_tour *tour,
                                                   const struct ph_chart_entry *entry) {
    return &tour->progress.classes[entry->size ? ph_class_of(entry->size) : 0];
}

static inline void ph_amount_add(struct ph_amount *tally, size_t blocks, size_t size) {
    tally->blocks += blocks;
    tally->bytes += blocks * size;
}
