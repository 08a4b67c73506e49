/*
 * Evacuation: moving blocks out of the sparsest spans, so that the sweep can free those whole.
 *
 * 1. CHOOSE the candidates as a major cycle begins.
 * 2. The marker NOTES every reference to their blocks (lib/mark/candidates.h). It scans each live
 *    block after the last write to it, so once a marking is complete the notes are too.
 * 3. In the pause that completes it, MOVE blocks until the time is up. Each is copied to a hole in
 *    another span, and its remembered fields are repaired at once, so the program needs no read
 *    barrier and the work can stop after any block. The old place becomes garbage.
 *
 * Under `dirty-pages` the rounds may then go on, and complete the marking again in another pause
 * that moves more. Under `snapshot` nothing moves: the notes would miss the program's later writes.
 * So once the holes are large, the planner makes one cycle do without a barrier.
 *
 * These functions need the collector's lock.
 */
#pragma once

#include "lib/mark/mark_pause.h"

/*
 * Chooses candidates for a major marking that is about to start. `live_bytes` is the last cycle's.
 */
void ph_evacuation_choose(unsigned traced_kinds, size_t live_bytes, bool is_forced);

/* Whether a marking that began just after a sweep would have candidates. Needs no lock. */
bool ph_evacuation_is_due(void);

/* Takes the place of ph_evacuation_choose as a snapshot starts. */
void ph_evacuation_note_snapshot(unsigned traced_kinds);

/* Whether snapshots have left so many holes that the next cycle should be one that can move. */
bool ph_evacuation_is_overdue(void);

/* Drops the candidates. */
void ph_evacuation_end(void);

/* Frees their notes beside the sweep of `slices`, in no more time. Returns whether any are left. */
bool ph_evacuation_sweep(size_t slices);

/* ph_evacuation_end's first step, if every candidate has had its turn. */
void ph_evacuation_note_lasting_holes(void);

/*
 * Moves blocks, after weak processing. Unless `has_deadline`, it moves all that it can. Returns
 * false if the cycle must be skipped.
 */
bool ph_evacuate(struct ph_mark_pause *pause, struct ph_mark_table *table, bool has_deadline);

/* Whether another pause would have more to move. */
bool ph_evacuation_has_more(void);

/* Returns the size of all the blocks that have ever been moved. */
uint64_t ph_moved_bytes(void);
