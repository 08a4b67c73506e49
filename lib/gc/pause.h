/*
 * A pause: stops the program, marks all that it can reach, and lets it go on.
 *
 * Everything here needs the collector's lock and no other.
 */
#pragma once

#include "lib/trace/mark.h"

/* Why a pause could not be sure what is garbage. */
struct ph_doubt {
    enum ph_doubt_cause { PH_DOUBT_THREADS, PH_DOUBT_ROOTS, PH_DOUBT_MEMORY, PH_DOUBTS } cause;
    const char *reason; /* a clause, or NULL if it is sure */
};

#define PH_NO_MEMORY ((struct ph_doubt){PH_DOUBT_MEMORY, "there is no memory for its tables"})

struct ph_pause {
    unsigned traced_kinds; /* see ph_chart_draw */
    bool trims_stacks;     /* whether what lies below a thread's stack pointer is dead */
    /* Runs after the marking, with every lock and the threads still stopped. It may mark more. */
    void (*conclude)(struct ph_pause *pause, struct ph_crew *crew);

    /* The results. */
    struct ph_doubt doubt;
    size_t used_bytes, root_bytes, untouched_bytes;
    uint64_t signal_mask; /* the caller's */
};

/* The last pause's. The next one draws over it, and so must wait for the sweep to end. */
extern PH_HIDDEN struct ph_chart ph_pause_chart;

/* Returns with signals blocked. Record the results, then call ph_pause_admit_signals. */
void ph_pause_run(struct ph_pause *pause);

/*
 * Lets go of the collector's lock for a moment. A pause is long, so signals often wait for its end,
 * and a handler may call exit or longjmp.
 */
void ph_pause_admit_signals(const struct ph_pause *pause);

/*
 * Sets aside address space for the next pause's tables, which are needed most when the heap has
 * taken all the rest. It is enough until the heap has grown by PH_RESERVED_GROWTH.
 */
void ph_pause_reserve(void);
#define PH_RESERVED_GROWTH (32 * PH_MIB)

/* Comes before the first pause. */
void ph_pause_start(void);

/* Ranges that the program has asked to have searched. False if memory has run out. */
bool ph_pause_add_roots(struct ph_range range);
void ph_pause_remove_roots(struct ph_range within);
