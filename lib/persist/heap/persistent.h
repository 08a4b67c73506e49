/*
 * A persistent heap: a space whose pages, and tables of live blocks, are kept in a pager's file.
 *
 * The committed slices are mapped privately from their base pages. Slices that the heap has grown
 * by are anonymous memory, until a spill maps the file there. commit/commit.h explains a commit.
 *
 * A heap has three locks, which nest in this order:
 *
 *   - The collection lock serialises the steps of collecting this heap's file (collect/). It is not
 *     ph_collector_lock, which belongs to the collector in lib/gc, and which every pause takes.
 *   - The commit lock admits one writer of the file, and is held while it waits for the disk.
 *   - The pager's lock guards the pager and the cached tables, but not during writes and syncs.
 *
 * The pager's lock is, on purpose, that of the arena which receives restored spans. Restoring a run
 * reads the tables and fills that arena in one step. And a pause or a fork, which takes every
 * allocator lock, thereby excludes all readers of the tables too.
 */
#pragma once

#include "lib/heap/space/extent.h"
#include "lib/heap/span/restore.h"
#include "lib/mark/pause.h"
#include "lib/os/file/child_liveness.h"
#include "lib/os/vm/maps.h"
#include "lib/os/vm/write_tracker.h"
#include "lib/persist/heap/table_format.h"
#include "lib/persist/pager/page_cache.h"
#include "policies/persist/retention.h"

_Static_assert((int)PH_UNIT == (int)PH_SLICE_SIZE &&
                   (int)PH_GROUP_SLICES == (int)PH_METADATA_SLICES,
               "the format's slices and groups are the heap's");

/* How long to wait for a writer that may be exiting to release its lock on the file. */
#define PH_WRITER_LOCK_TIMEOUT (250 * PH_MILLISECOND)

struct ph_open_settings {
    enum { PH_OPEN_OR_CREATE, PH_OPEN_EXISTING, PH_OPEN_NEW } presence;
    bool read_only, verifies, untracked;
    uintptr_t address;     /* of a new heap; 0: any */
    const char *snapshot;  /* or NULL */
    size_t budget;         /* for private copies; 0: the default */
    uint64_t lock_timeout; /* while another process is the writer */
    struct ph_retention retention;
};

struct ph_page_copy {
    char bytes[PH_PAGE];
};

struct ph_staged_table {
    struct ph_page_cache *cache;
    size_t index;
    struct ph_page_copy copy;
};

/* The structure is never destroyed, and serves one heap after another. */
struct ph_persistent {
    struct ph_backing backing;
    size_t number; /* a copy of the space's, which saves the fast path a load */
    struct ph_space *space;
    struct ph_persistent *next; /* this and `is_open` are under ph_heap_files_lock */
    bool is_open;
    bool avoids_holes; /* see holes.h; constant */

    /* Under the pager's lock. */
    struct ph_pager pager;
    struct ph_page_cache tables, counts;
    struct ph_bitset restored; /* groups */
    struct ph_error poison;    /* fails all further commits, unless its code is 0 */
    bool is_between_commits;   /* a refresh has failed half-way, and poisoned it */
    size_t stored_groups;      /* that the tables may describe; changed under every lock */
    _Atomic size_t next_group; /* to search for room; may be read without the lock */

    struct ph_lock commit_gate, commit_lock;
    _Atomic size_t commit_unlocks; /* counts releases of that lock; read anywhere, relaxed */

    /* Under the commit lock. */
    struct ph_blocked_signals signals; /* the committer's, from a pause until it unlocks */
    struct ph_writer_state {           /* which opening resets */
        struct ph_open_settings settings;

        bool is_inherited;      /* from a parent process, which may still be the writer */
        int writing_parent;     /* its id, if it was the writer and has not been seen to end */
        void *liveness_mapping; /* by which a parent detects this process; or NULL */
        struct ph_child_liveness children; /* whose reader's lock is missing or may not last */
        bool has_untracked_child;          /* that has neither that lock nor such a mapping */
        struct ph_child_claim {            /* what the child will hold, during a fork */
            struct ph_file_lock reader;
            void *liveness_mapping;
        } child;

        bool is_collecting;           /* under the collection lock instead */
        bool has_finished_collection; /* the next commit frees the collection's mark state */
        bool checks_pointers;         /* this commit does (commit/outside_pointers.h) */
        bool cannot_stop;             /* the threads, as the last pause found */
        bool is_tracked;              /* the write tracker served the last search for changes */
        bool tracker_sees_missing_tables;
        size_t tracked_slices;  /* that are registered with the tracker */
        size_t private_bytes;   /* an upper bound on the private copies of pages */
        size_t unspilled_bytes; /* the private copies that the last spill left */
        bool spill_kept_logged; /* among those are pages that await a checkpoint */
        size_t wasted_bytes;    /* unchanged pages that commits have read since then */
        uint64_t commits, spills, pause_time;
    } writer;
    struct ph_write_tracker tracker;
    /* A written page is pending. If it is in use, a commit chooses, may stage, and logs it. */
    struct ph_bitset pending;   /* pages that may differ from the last commit */
    struct ph_bitset chosen;    /* the pages that a commit writes; within a spill, those it keeps */
    struct ph_bitset cow_pages; /* that had private copies when a search last met them */
    struct ph_bitset changed_slices; /* whose runs may differ from the last commit */
    struct ph_bitset base_verified;  /* pages whose private copies have no damage from the disk */
    PH_VECTOR(const void *) cached_blocks; /* that a commit has marked free */
    PH_VECTOR(struct ph_page_copy) staged_pages;
    PH_VECTOR(struct ph_staged_table) staged_tables;
    ph_private_mapping_vector mappings; /* within a spill */

    struct ph_lock collection_gate, collection_lock;
    struct ph_collection *collection; /* NULL until it has had one */

    struct ph_space own_space;
};

static inline struct ph_persistent *ph_persistent_of(const struct ph_backing *backing) {
    return (struct ph_persistent *)backing;
}

/* Returns whether this is the heap of PHALLOC_PERSIST, whose space is the primary one. */
static inline bool ph_backs_malloc(const struct ph_persistent *heap) {
    return !heap->number;
}

static inline char *ph_page_address(const struct ph_persistent *heap, size_t index) {
    return (char *)ph_base(heap->space) + index * PH_PAGE;
}

static inline size_t ph_page_index(const struct ph_persistent *heap, uintptr_t address) {
    return (address - ph_base(heap->space)) / PH_PAGE;
}

/* Returns the addresses of the first `slices`, without slice 0, which is never mapped. */
static inline struct ph_range ph_range_below(const struct ph_persistent *heap, size_t slices) {
    return (struct ph_range){(uintptr_t)ph_slice_address(heap->space, 1),
                             (uintptr_t)ph_slice_address(heap->space, ph_max(slices, 1))};
}

/* Returns whether a child without a reader's lock may be using the file. Needs the commit lock. */
static inline bool ph_has_child_without_lock(struct ph_persistent *heap) {
    return heap->writer.has_untracked_child || !ph_child_liveness_all_gone(&heap->writer.children);
}

/* A pause blocks signals until the commit lock is released: a handler may call exit or fork. */
void ph_commit_lock(struct ph_persistent *heap);
bool ph_commit_try_lock(struct ph_persistent *heap);
void ph_commit_unlock(struct ph_persistent *heap);

/* Returns whether this thread holds or awaits the commit lock. A signal handler may ask. */
bool ph_is_committer(const struct ph_persistent *heap);

/* Takes the pager's lock, even if it then fails to make sure that the file is open. */
bool ph_persistent_lock_pager(struct ph_persistent *heap);

/* Releases the pager's lock, and returns `succeeded`. After a failure, copies the pager's error. */
bool ph_persistent_unlock_pager(struct ph_persistent *heap, bool succeeded, struct ph_error *error);

/* Evaluates a condition between those two. */
#define PH_WITH_HEAP_PAGER(heap, error, condition) \
    ph_persistent_unlock_pager(heap, ph_persistent_lock_pager(heap) && (condition), error)

/* Makes the pager's error fail all further commits, since memory may be wrong. Returns false. */
bool ph_persistent_poison(struct ph_persistent *heap);

/* Fails with that error if the heap is poisoned. Both functions need the pager's lock. */
bool ph_persistent_is_healthy(struct ph_persistent *heap);

/* All heaps that have ever been open. Under ph_heap_files_lock. */
extern PH_HIDDEN struct ph_persistent *ph_persistent_heaps;
