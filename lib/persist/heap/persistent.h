/*
 * A persistent heap: a space (lib/heap/space/backing.h) whose pages and tables are kept in a store.
 *
 * The committed slices are mapped privately from their homes, so the kernel never writes a
 * half-made state. Slices that the heap has grown by are anonymous memory until a spill maps the
 * file there.
 *
 *   open.c       opening and closing
 *   placement.c  the address, and the mappings there
 *   holes.c      on tmpfs, anonymous memory in place of the file's holes
 *   restore.c    the file's tables become runs, as they are needed
 *   roots.c      named roots
 *   heirs.c      fork
 *   program.c    PHALLOC_PERSIST
 *
 * One commit, from commit.c, goes through:
 *
 *   stillness.c  the commit lock and the pause
 *   gather.c     what is to be written: changes.c finds the pages, caches.c counts cached blocks as
 *                free, and save.c turns runs that have changed into the file's tables
 *   damage.c     refuses a page that was copied from a damaged one
 *   log.c        the transaction
 *   upkeep.c     a checkpoint, if one is due
 *   spill.c      gives up the private copies that equal the file
 */
#pragma once

#include "lib/heap/space/extent.h"
#include "lib/heap/span/restore.h"
#include "lib/os/file/child_liveness.h"
#include "lib/os/vm/maps.h"
#include "lib/os/vm/write_tracker.h"
#include "lib/persist/pager/pager.h"
#include "policies/persist/retention.h"

_Static_assert((int)PH_UNIT == (int)PH_SLICE_SIZE &&
                   (int)PH_GROUP_SLICES == (int)PH_METADATA_SLICES,
               "the format's slots and groups are the heap's");

/* How long a writer that is on its way out may take to let go of the file. */
#define PH_WRITER_LOCK_TIMEOUT (250 * PH_MILLISECOND)

struct ph_open_settings {
    enum { PH_OPEN_OR_CREATE, PH_OPEN_EXISTING, PH_OPEN_NEW } presence;
    bool read_only, verifies, untracked;
    uintptr_t address;     /* of a new heap; 0: any */
    const char *snapshot;  /* or NULL */
    size_t budget;         /* for private copies; 0: the usual */
    uint64_t lock_timeout; /* with another writer */
    struct ph_retention retention;
};

struct ph_commit_pause;

/* It is never destroyed, and serves one heap after another. */
struct ph_persistent {
    struct ph_backing backing;
    size_t number; /* its space's, one load nearer */
    struct ph_space *space;
    struct ph_persistent *next; /* this and `is_open` are under ph_heap_files_lock */
    bool is_open;

    /* Under the attic's lock, which is the store's. */
    struct ph_pager pager;
    struct ph_page_cache tables, counts;
    struct ph_bitset restored; /* groups */
    struct ph_error damage;    /* that ends commits; its error is 0 if none has been met */
    size_t stored_groups;      /* constant */
    _Atomic size_t next_group; /* to look in for room; may be read without the lock */

    /* Serialises all that writes to the file, and guards what follows. */
    struct ph_lock commit_gate, commit_lock;
    _Atomic size_t commit_unlocks; /* how often it has been let go; read anywhere, relaxed */
    bool defers_signals;
    uint64_t signal_mask; /* the committer's own, meanwhile */
    struct ph_writer_state {
        struct ph_open_settings settings;
        bool is_inherited;  /* from the parent process, which may still be the writer */
        int writing_parent; /* its id, if it was the writer and has not been seen to end */
        struct ph_child_liveness roll;    /* of children that could not be given a reader's lock */
        bool has_untracked_child;         /* one that could not be put on the roll either */
        struct ph_file_lock childs_token; /* during a fork */
        bool has_finished_collection;     /* a collection has ended, as the next commit will say */
        bool is_collecting;
        /* Runs in the next commit's pause, and can fail it. May be NULL. */
        bool (*witness)(struct ph_commit_pause *pause);
        size_t covered_slices;  /* by the tracker */
        bool is_tracked;        /* in the last search for changes */
        bool shows_holes;       /* see ph_tracker_reports_holes */
        bool cannot_stop;       /* in the last pause */
        size_t private_bytes;   /* no less than the truth */
        size_t unspilled_bytes; /* what the last spill left */
        size_t wasted_bytes;    /* since then, in looking at unchanged pages */
        uint64_t commits, spills, pause_time;
    } writer;
    atomic_bool is_over_hard_limit; /* read anywhere, relaxed */
    struct ph_tracker tracker;
    struct ph_bitset pending;   /* pages that may differ from the last commit */
    struct ph_bitset copied;    /* that were private copies when a search last met them */
    struct ph_bitset checked;   /* whose private copies have no damage from the disk (damage.h) */
    struct ph_bitset chosen;    /* within a commit, those in use; within a spill, those that stay */
    struct ph_buffer set_aside; /* pointers to cached blocks (caches.h) */
    struct ph_buffer staged_pages;      /* copies of the chosen ones */
    struct ph_buffer staged_tables;     /* gather.h */
    ph_private_mapping_vector mappings; /* within a spill */

    /* This lock comes before the commit lock. It guards `life.is_collecting` too (collection.h). */
    struct ph_lock collection_gate, collection_lock;
    struct ph_collection *collection; /* NULL until it has had one */

    struct ph_space own_space;
};

static inline struct ph_persistent *ph_persistent_of(const struct ph_backing *backing) {
    return (struct ph_persistent *)backing;
}

static inline char *ph_page_address(const struct ph_persistent *heap, size_t index) {
    return (char *)ph_base(heap->space) + index * PH_PAGE;
}

static inline size_t ph_page_index(const struct ph_persistent *heap, uintptr_t address) {
    return (address - ph_base(heap->space)) / PH_PAGE;
}

/* Slice 0 is never mapped. */
static inline struct ph_range ph_range_below(const struct ph_persistent *heap, size_t slices) {
    return (struct ph_range){(uintptr_t)ph_slice_address(heap->space, 1),
                             (uintptr_t)ph_slice_address(heap->space, ph_max(slices, 1))};
}

/*
 * The commit lock. Signals that come in a pause wait until it is let go, since their handlers may
 * call exit or fork.
 */
void ph_commit_lock(struct ph_persistent *heap);
bool ph_commit_try_lock(struct ph_persistent *heap);
void ph_commit_unlock(struct ph_persistent *heap);

/* Whether this thread has that lock or is waiting for it. A signal handler may ask. */
bool ph_is_committer(const struct ph_persistent *heap);

/* Round any use of the store. Leaving returns `succeeded`, and else copies the store's trouble. */
static inline bool ph_persistent_enter(struct ph_persistent *heap) {
    ph_lock(heap->pager.lock);
    return ph_pager_ensure_open(&heap->pager);
}

static inline bool ph_persistent_leave(struct ph_persistent *heap, bool succeeded,
                                       struct ph_error *error) {
    if (!succeeded)
        *error = heap->pager.error;
    ph_unlock(heap->pager.lock);
    return succeeded;
}

/* All that have ever been open. Under ph_heap_files_lock. */
extern PH_HIDDEN struct ph_persistent *ph_persistent_heaps;

/* With `is_programs`, it becomes the ordinary space, which must not have been used yet. */
struct ph_persistent *ph_persistent_open(const char *path, const struct ph_open_settings *settings,
                                         bool is_programs, struct ph_error *error);

/* It is closed even if the commit fails. */
bool ph_persistent_close(struct ph_persistent *heap, bool commits, struct ph_error *error);

/* Checks every page and every table. */
bool ph_persistent_verify(struct ph_persistent *heap, struct ph_error *error);

/* Makes a snapshot the latest commit of a heap that nobody has open for writing. */
bool ph_persistent_restore(const char *path, const char *which, struct ph_error *error);

/* Why allocation fails, as a clause; or NULL if it is only that memory has run out. */
const char *ph_persistent_refusal(struct ph_persistent *heap);
