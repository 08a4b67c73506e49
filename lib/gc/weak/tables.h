/* What the files of this folder share. weak.c has the order in which a marking calls these. */
#pragma once

#include "lib/gc/weak/rows.h"
#include "lib/gc/weak/weak.h"

enum ph_weak_table_name {
    PH_SHORT_LINKS = PH_LINK_SHORT, /* the key is the link's address, and the value its target */
    PH_LONG_LINKS = PH_LINK_LONG,
    PH_FINALIZERS, /* the key is the block, and the value is the finalizer's data */
    PH_EPHEMERONS, /* the key is the ephemeron, and the value is the ephemeron's own key */
    PH_STACKS,     /* the key is the owner, and the value is where the stack starts */
    PH_WEAK_TABLES,
    PH_FIRST_DEPENDENT = PH_EPHEMERONS,
};

extern PH_HIDDEN struct ph_weak_table ph_weak_tables[PH_WEAK_TABLES];

/* Some marking, in a pause or the marker process. */
struct ph_weak_job {
    struct ph_marker *marker;
    uint64_t deadline; /* as for a pass; PH_WITHIN_BUDGET only in the marker process */
};

/* Sets `walk.place` to each of a table's rows that has some state. */
#define PH_FOR_EACH_ROW_IN(walk, job, name, state) \
    PH_FOR_EACH_WEAK_ROW (walk, &ph_weak_tables[name], state, (job)->deadline == PH_WITHIN_BUDGET)

static inline bool ph_job_is_unreached(const struct ph_weak_job *job, const void *address) {
    return ph_is_unreached(job->marker->table, address);
}

static inline void ph_weak_end_row(struct ph_weak_place place) {
    ph_weak_set(place, PH_ROW_PENDING, false);
    ph_weak_set(place, PH_ROW_ENDED, true);
}

/* Has free drop a block's rows for as long as any block has one, since it must then take a lock. */
void ph_weak_update_hook(void);

/*
 * A DEPENDENT row has something to mark once some blocks are marked. Its function returns one of
 * those that is still unreached, or else does that marking and returns NULL.
 */
typedef const void *ph_dependent(const struct ph_weak_job *job, const struct ph_weak_row *row);
ph_dependent ph_ephemeron_keep_value, ph_stack_scan;

/* dependents.c */

/* Makes room to watch this many rows, in a hand-over. Without it, long chains are slower. */
void ph_dependents_reserve(size_t count);
void ph_dependents_release(void);

/* Marks all that is reachable, through dependent rows too. False if the deadline came first. */
bool ph_dependents_mark(const struct ph_weak_job *job);

/* links.c */

/* Settles the rows in a state whose links and targets are both marked. */
void ph_links_sift(const struct ph_weak_job *job, enum ph_weak_table_name name,
                   enum ph_weak_state state);
/* Marks the targets of the pending links that lie in marked memory, or of all pending links. */
void ph_links_keep_targets(const struct ph_weak_job *job, bool all);
/* Clears and ends the links whose targets are unreached. */
void ph_links_clear(const struct ph_weak_job *job, enum ph_weak_table_name name);

/* finalizers.c */

/* Removes the finalizers of a block that is being freed, even those that are due. */
void ph_finalizers_forget(void *block);
/* Marks the data of the rows in a state, and the blocks of those that are due. */
void ph_finalizers_mark_rows(const struct ph_weak_job *job, enum ph_weak_state state);
/* Settles the rows whose blocks are marked, and returns how many are left. */
size_t ph_finalizers_sift(const struct ph_weak_job *job);
/*
 * Ends the pending rows whose finalizers may run, and marks from their blocks. Writes to no block.
 * If the deadline comes first it returns false, and can be called again.
 */
bool ph_finalizers_choose(const struct ph_weak_job *job, struct ph_weak_results *results);
void ph_finalizers_make_ended_due(struct ph_weak_results *results);

/* ephemerons.c */

/* Breaks and ends the ephemerons whose keys are unreached. */
void ph_ephemerons_break(const struct ph_weak_job *job);
void ph_ephemeron_break(struct ph_weak_place place);
const void *ph_ephemeron_row_value(const struct ph_weak_row *row);
void ph_ephemeron_repair(struct ph_weak_place place);
/* Marks the value of each row in a state, whatever its key. */
void ph_ephemerons_mark_values(const struct ph_weak_job *job, enum ph_weak_state state);

/* repair.c */

/* Pins what cannot be repaired, and leaves movable only the rows that may need repair. */
void ph_weak_sift_movable(const struct ph_weak_job *job);

/* stacks.c */

/* Notes which stacks the stopped threads are running on. False if memory has run out. */
bool ph_stacks_find_running(void);
/* A major marking reads every root, and so need not be told which have ceased to be owned. */
void ph_stacks_forget_released(void);
/*
 * Makes the ended stacks roots again, and leaves ended only those whose owners are garbage. The
 * ended finalizers must be due by now.
 */
void ph_stacks_disown_ended(void);

/* weak.c */

/* A survey breaks nothing, so it marks every value. False if the cycle must be skipped. */
bool ph_weak_end_survey(struct ph_mark_pause *pause, const struct ph_weak_job *job);

/* The parts of weak processing: before the finalizers are chosen, after that, and at the end. */
void ph_weak_break_dependents(const struct ph_weak_job *job);
void ph_weak_end_dead_rows(const struct ph_weak_job *job);
void ph_weak_commit(struct ph_weak_results *results);

/* copy.c */

/* Odd while a snapshot is deciding on ephemerons. Changed under the collector's lock. */
extern PH_HIDDEN _Atomic size_t ph_copy_epoch;

/* Call it before an ephemeron is used while the epoch is odd. It may break the ephemeron. */
void ph_copy_note_use(const struct ph_ephemeron *ephemeron);
