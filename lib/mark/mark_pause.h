/*
 * The pause of a cycle or a leak report: a pause (pause.h) that finds the roots of the primary
 * heap, and then calls a function that marks from them. These functions need the collector's lock.
 *
 * ph_mark_pause_run calls ph_pause_world, whose job find_roots_and_call calls `on_roots_found`.
 */
#pragma once

#include "lib/mark/mark.h"
#include "lib/mark/pause.h"

struct ph_mark_pause {
    unsigned traced_kinds; /* see struct ph_mark_table */
    bool trims_stacks;     /* whether what lies below a thread's stack pointer is dead */
    void (*mark_more_roots)(struct ph_marker *marker); /* marks from the caller's own tables */
    void (*on_roots_found)(struct ph_mark_pause *pause);

    /* Set for `on_roots_found`. */
    uint64_t started_at;
    struct ph_roots *roots;
    const struct ph_page_reader *pages;

    /* The results. */
    struct ph_skip skip;
    size_t used_bytes, root_bytes, untouched_bytes;
    size_t threads, descriptors, mappings;
};

/* The table of the last marking. The next marking overwrites it, so the sweep must end first. */
extern PH_HIDDEN struct ph_mark_table ph_main_mark_table;

/*
 * Makes the pause, for a caller that has checked the preconditions. Signals stay blocked: record
 * the results, then call ph_mark_pause_admit_signals.
 */
void ph_mark_pause_run(struct ph_mark_pause *pause);

/* Blocks signals as a pause does, for any other long wait with the collector's lock. */
void ph_mark_pause_block_signals(void);

/*
 * Returns false if signals are not blocked. Otherwise unblocks them, and releases the collector's
 * lock while their handlers run.
 */
bool ph_mark_pause_admit_signals(void);

/*
 * Reserves address space for the next pause's tables, which are needed most when the heap has
 * taken all the rest. The reserve is enough until the heap has grown by PH_RESERVED_GROWTH.
 */
void ph_mark_pause_reserve(void);
#define PH_RESERVED_GROWTH (32 * PH_MIB)

/* The rest is for `on_roots_found`. */

/*
 * Rebuilds the table, and gives the marker all the roots; ph_mark_drain then does the marking.
 * On failure it sets `skip` and returns false.
 */
bool ph_mark_begin_from_scratch(struct ph_mark_pause *pause, struct ph_marker *marker,
                                struct ph_mark_table *table);

/* Marks from the registers, the values that the kernel holds, and phalloc's own tables. */
void ph_mark_roots_outside_ranges(const struct ph_mark_pause *pause, struct ph_marker *marker);

/* Returns until when to mark from now on, in a pause that should last for `target`. */
uint64_t ph_mark_pause_deadline(const struct ph_mark_pause *pause, uint64_t target);

/* Copies the marker's counts of bytes into the results. */
void ph_mark_pause_count_bytes(struct ph_mark_pause *pause, const struct ph_marker *marker);

/* Whether the marker could read everything and the threads have stayed stopped. Sets `skip`. */
bool ph_mark_pause_is_valid(struct ph_mark_pause *pause, const struct ph_marker *marker);
