/* The barrier `snapshot`, which marks in a clone of the process. snapshot.c gives the algorithm. */
#pragma once

#include "lib/gc/mode/marking.h"
#include "lib/gc/mode/uncopied.h"

/* The structure starts zeroed. */
struct ph_snapshot_state {
    struct ph_snapshot_results *results; /* in memory that the clone shares, or NULL */
    size_t results_size;
    size_t attempts;             /* in the marking that is under way */
    struct ph_uncopied uncopied; /* as the last clone found them */
};

void ph_snapshot_start(struct ph_marking *marking, struct ph_snapshot_state *state);

/* Frees the last snapshot's results, once they have been swept or abandoned. */
void ph_snapshot_discard(struct ph_snapshot_state *state);

/*
 * Starts a marker process that restores the huge pages which copy-on-write has split, since small
 * pages make the next clone ten times as slow. Returns false if none has been started.
 */
bool ph_recollapse_start(void);
