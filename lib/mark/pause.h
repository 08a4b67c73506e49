/*
 * A pause: stops the program, finds its roots, does something with them, and lets it go on.
 *
 * Everything here needs the collector's lock and no other.
 */
#pragma once

#include "lib/mark/mark.h"
#include "lib/mark/roots.h"

/* Why a pause could not be sure what is garbage. */
struct ph_skip {
    enum ph_skip_cause { PH_SKIP_THREADS, PH_SKIP_ROOTS, PH_SKIP_MEMORY, PH_SKIP_CAUSES } cause;
    const char *reason; /* a clause, or NULL if it is sure */
};

#define PH_SKIP_FOR_MEMORY ((struct ph_skip){PH_SKIP_MEMORY, "there is no memory for its tables"})

struct ph_mark_pause {
    unsigned traced_kinds; /* see struct ph_mark_table */
    bool trims_stacks;     /* whether what lies below a thread's stack pointer is dead */
    /* Runs inside ph_call_on_pause_stack, with every lock and the threads stopped. */
    void (*act)(struct ph_mark_pause *pause);

    /* For `act`. */
    struct ph_roots *roots;
    const struct ph_page_reader *pages;

    /* The results. */
    struct ph_skip skip;
    size_t used_bytes, root_bytes, untouched_bytes;
};

/* The last marking's. The next one draws over it, and so must wait for the sweep to end. */
extern PH_HIDDEN struct ph_mark_table ph_main_mark_table;

/* Why this thread can make no pause now, nor any of the collector's system calls. */
struct ph_skip ph_pause_check_preconditions(void);
/* One such reason: this is a child that fork did not make. It needs no lock. */
bool ph_pause_is_in_other_process(void);

/*
 * Needs there to be no obstacle. Returns with signals blocked: record the results, then call
 * ph_mark_pause_admit_signals.
 */
void ph_mark_pause_run(struct ph_mark_pause *pause);

/* For any other long wait. */
void ph_mark_pause_block_signals(void);

/*
 * If signals are blocked, lets go of the collector's lock for a moment, and returns true. They
 * often wait for the end of a pause, and a handler may call exit or longjmp.
 */
bool ph_mark_pause_admit_signals(void);

/* For `act`. */

/*
 * Draws the chart afresh, and gives the crew all the roots; ph_mark_finish then marks the rest.
 * False, with a doubt, on failure.
 */
bool ph_mark_from_scratch(struct ph_mark_pause *pause, struct ph_marker *marker,
                          struct ph_mark_table *table);

/* Marks from the roots that are not in the program's memory: registers, the kernel, our tables. */
void ph_mark_hidden_roots(struct ph_marker *marker);

void ph_mark_pause_count_bytes(struct ph_mark_pause *pause, const struct ph_marker *marker);

/* Whether all was read, and the threads have stayed stopped. If not, there is a doubt. */
bool ph_mark_pause_is_valid(struct ph_mark_pause *pause, const struct ph_marker *marker);

/* Outside a pause. */

/*
 * Sets aside address space for the next pause's tables, which are needed most when the heap has
 * taken all the rest. It is enough until the heap has grown by PH_RESERVED_GROWTH.
 */
void ph_mark_pause_reserve(void);
#define PH_RESERVED_GROWTH (32 * PH_MIB)

/* Comes before the first pause, in a forked child too. */
void ph_pause_start(void);

/* Ranges that the program has asked to have searched. False if memory has run out. */
bool ph_add_user_roots(struct ph_range range);
void ph_remove_user_roots(struct ph_range within);
