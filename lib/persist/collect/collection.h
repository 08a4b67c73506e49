/*
 * Collects a persistent heap. What is garbage in a snapshot is garbage for ever after, so:
 *
 *   1. It commits, with a new token in the tables' collection record, and pins that as a snapshot.
 *   2. A tour (tour.h) finds the snapshot's garbage, and saves its work every few seconds.
 *   3. It drops the snapshot, whose garbage would otherwise be copied to the history.
 *   4. It frees the garbage in memory (reclaim.c). The record says how far it has come, and so is
 *      committed together with those frees: no block is freed twice, whenever the process dies.
 *
 * Saved work counts only if the latest commit has its token. If anything is missing or damaged, the
 * collection starts afresh.
 *
 * Beside a program, the first commit's pause also finds the blocks that the program holds
 * (witness.h), a watch notes those that it frees (lib/heap/space/freed_set.h), and all other
 * commits are its.
 */
#pragma once

#include "lib/persist/collect/disk_marker.h"

/* Enough for the bitmaps of a few gigabytes, and little beside a program that has such a heap. */
#define PH_DEFAULT_COLLECTION_MEMORY (64 * PH_MIB)
/* A kill loses this much work, and the time that a save takes. */
#define PH_DEFAULT_SAVE_INTERVAL (2 * PH_SECOND)

#define PH_LOST_AND_FOUND "lost+found"
#define PH_NO_ROOTS "the heap has no roots, so a collection would free all of it"

struct ph_collection_settings {
    size_t memory_bytes;
    uint64_t save_interval;
    size_t step_effort;
    unsigned rules; /* enum ph_disk_rule */
    bool is_online;
};

static inline struct ph_collection_settings ph_collection_settings(size_t memory_bytes,
                                                                   unsigned rules) {
    return (struct ph_collection_settings){.memory_bytes = memory_bytes,
                                           .save_interval = PH_DEFAULT_SAVE_INTERVAL,
                                           .step_effort = PH_DEFAULT_STEP_EFFORT,
                                           .rules = rules};
}

/* It is never destroyed, and serves one collection after another. */
struct ph_collection {
    struct ph_persistent *heap;
    struct ph_collection_settings settings;
    struct ph_collection_status record;
    bool is_resumed, is_sweeping, is_complete;
    uint64_t saved_at;     /* the time of the last save, or of the sweep's last commit */
    size_t unsaved_groups; /* that the sweep has changed since */
    struct ph_bitset held;
    struct ph_freed_set *watch;
    struct ph_disk_marker marker;
};

static inline void ph_collection_lock(struct ph_persistent *heap) {
    ph_lock_fairly(&heap->collection_gate, &heap->collection_lock);
}

static inline void ph_collection_unlock(struct ph_persistent *heap) {
    ph_unlock(&heap->collection_lock);
}

/* These need that lock, if there are threads, and no other. A failure stops the collection. */

/* Commits, and begins a collection or resumes one. ENOENT: the heap has no roots. */
bool ph_collection_begin(struct ph_persistent *heap, struct ph_collection_settings settings,
                         struct ph_error *error);

/*
 * Goes on for about a millisecond, or for as long as a save takes. The step that sets `is_sweeping`
 * is the last that frees nothing, in a resumed collection too.
 */
bool ph_collection_step(struct ph_persistent *heap, struct ph_error *error);

/* Gives its memory back. What it has saved, now if it can or earlier, stays in the file. */
void ph_collection_stop(struct ph_persistent *heap, bool saves);

/* Also forgets what is in the file, whoever saved it. */
bool ph_collection_cancel(struct ph_persistent *heap, struct ph_error *error);

/* Of the latest commit: its record, and the head of its saved work, whose `pages` may be 0. */
bool ph_collection_read_saved(struct ph_view *latest, struct ph_collection_status *record,
                              struct ph_mark_state_header *head);

/* For collection.c. A failure is in the tour's view. */

/* With the commit lock: has the next commit include the record. */
bool ph_collection_stage_record(struct ph_collection *collection);

/* Sweeps one more group. */
bool ph_collection_sweep(struct ph_collection *collection);
