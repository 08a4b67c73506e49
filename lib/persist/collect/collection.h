/*
 * Collects a persistent heap. A block that is garbage in a snapshot stays garbage, so a collection:
 *
 *   1. Commits, with a new token in the tables' collection status, and pins that as a snapshot.
 *   2. Finds the snapshot's garbage (disk_marker.h), and saves the mark state every few seconds.
 *   3. Drops the snapshot, whose garbage would otherwise be copied to the history.
 *   4. Frees the garbage in memory (sweep.c). The status records how far the sweep has come, and is
 *      committed together with the frees. So no block is freed twice, whenever the process dies.
 *
 * A saved mark state counts only if the latest commit has its token. If any part is missing or
 * damaged, the collection starts afresh.
 *
 * An online collection runs beside the heap's program. The first commit's pause then also finds the
 * blocks that the program points to (process_roots.h), a freed set records the blocks that it frees
 * afterwards (freed_set.h), and all later commits are left to the program.
 *
 * A member of a group is collected only beside its peers, and never online (cli/heap/group.h).
 */
#pragma once

#include "lib/persist/collect/disk_marker.h"

/* A kill loses this much marking, plus the time that a save takes. */
#define PH_DEFAULT_SAVE_INTERVAL (2 * PH_SECOND)

struct ph_collection_settings {
    size_t memory_bytes;
    uint64_t save_interval;
    size_t step_effort;
    unsigned rules; /* enum ph_disk_rule */
    bool is_online;
    const struct ph_peers *peers; /* or NULL; needed only by ph_collection_begin */
};

static inline struct ph_collection_settings ph_collection_settings(size_t memory_bytes,
                                                                   unsigned rules) {
    return (struct ph_collection_settings){.memory_bytes = memory_bytes,
                                           .save_interval = PH_DEFAULT_SAVE_INTERVAL,
                                           .step_effort = PH_DEFAULT_STEP_EFFORT,
                                           .rules = rules};
}

/* The struct is never destroyed, and serves one collection of its heap after another. */
struct ph_collection {
    struct ph_persistent *heap;
    struct ph_collection_settings settings;
    struct ph_collection_status status;
    bool is_resumed, is_sweeping, is_complete;
    uint64_t saved_at;     /* the time of the last save, or of the sweep's last commit */
    size_t unsaved_groups; /* how many groups the sweep has changed since then */
    struct ph_bitset held; /* what the running program points to (process_roots.h) */
    struct ph_freed_set *freed;
    struct ph_disk_marker marker;
    struct ph_error error; /* of the marker's view */
};

static inline void ph_collection_lock(struct ph_persistent *heap) {
    ph_lock_fairly(&heap->collection_gate, &heap->collection_lock);
}

static inline void ph_collection_unlock(struct ph_persistent *heap) {
    ph_unlock(&heap->collection_lock);
}

/*
 * If the heap is shared by threads, these need its collection lock. They take all other locks
 * themselves. A failure stops the collection.
 */

/*
 * Commits, and begins a collection or resumes one. ENOENT: the heap has no roots. EXDEV: it needs
 * its peers. With peers it does only what their token says, so it may succeed and start nothing.
 */
bool ph_collection_begin(struct ph_persistent *heap, struct ph_collection_settings settings,
                         struct ph_error *error);

/*
 * Works for about a millisecond, or for as long as a save takes. No block is freed up to and
 * including the step that sets `is_sweeping`, even in a resumed collection.
 */
bool ph_collection_step(struct ph_persistent *heap, struct ph_error *error);

/* Frees the collection's memory, after one more save if `saves`. The file keeps the last save. */
void ph_collection_stop(struct ph_persistent *heap, bool saves);

/* Stops the collection, and discards any that is saved in the file. */
bool ph_collection_cancel(struct ph_persistent *heap, struct ph_error *error);

/* Reads the latest commit's status, and the header of its save. `pages` is 0 if there is none. */
bool ph_collection_read_saved(struct ph_view *latest, struct ph_collection_status *status,
                              struct ph_mark_state_header *header);

/* Shared by collection.c and sweep.c. A failure sets the collection's `error`. */

/* Writes a status to the tables in memory, for the next commit. */
bool ph_collection_set_status(struct ph_collection *collection, struct ph_collection_status status);

/* Sweeps the next group of slices. */
bool ph_collection_sweep(struct ph_collection *collection);
