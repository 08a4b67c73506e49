/*
 * phalloc's own interface, for C and C++.
 *
 * A program needs none of this to use phalloc: malloc, free and operator new keep their usual
 * declarations. Every function here may be called from any thread, but not from a signal handler.
 * Failure is -1 or NULL with errno set.
 */
#ifndef PHALLOC_H
#define PHALLOC_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

/* The version of the library that is running, such as "1.2.3". */
const char *phalloc_version(void);

/*
 * 1 if the address is in memory that phalloc manages, else 0. Any value is safe: nothing is read
 * through it. It does not tell a live block from a free one. Asked about a block fresh from malloc,
 * it tells whether phalloc is the allocator that serves this process.
 */
int phalloc_owns(const void *address);

/*
 * Stores the counter with a name such as "heap.allocated_bytes". Fails with ENOENT if there is no
 * such counter and with EINVAL on NULL. Each call walks the heap: to read several counters, use
 * phalloc_counters.
 */
int phalloc_counter(const char *name, uint64_t *value);

typedef struct phalloc_reading {
    const char *name; /* valid for the life of the process */
    uint64_t value;
} phalloc_reading;

/*
 * Reads every counter in one walk of the heap and stores the first `capacity` of them. Returns how
 * many there are, which a later version may raise. With a capacity of 0, `readings` may be NULL and
 * nothing is walked.
 */
size_t phalloc_counters(phalloc_reading *readings, size_t capacity);

typedef enum phalloc_format {
    PHALLOC_FORMAT_TEXT,
    PHALLOC_FORMAT_JSON,
    PHALLOC_FORMAT_JSON_LINE, /* the same on one line, for a log */
    PHALLOC_FORMAT_PROMETHEUS
} phalloc_format;

/*
 * Writes now, to an open descriptor, the report that PHALLOC_STATS writes at exit. Fails as write
 * does, but raises no SIGPIPE, and with EINVAL on an unknown format.
 */
int phalloc_report(int descriptor, phalloc_format format);

/*
 * Writes a heap profile in pprof's format now. Fails as phalloc_report does, and with ENOTSUP
 * unless sampling is on, as it is under PHALLOC_PROFILE or PHALLOC_SAMPLE, or if another allocator
 * has served all of the program's requests.
 */
int phalloc_profile(int descriptor);

/*
 * Options go by their variables' names, such as "PHALLOC_RETAIN", and take the same text. A failure
 * leaves its cause for phalloc_last_error. ENOENT: there is no such option.
 */

/*
 * Stores the text that the option was last given, or its default. As with snprintf, that is cut
 * short to fit, and the result is its whole length.
 */
long phalloc_option_get(const char *name, char *value, size_t size);

/* "" restores the default. EINVAL: the value is bad. EPERM: the option is fixed at start-up. */
int phalloc_option_set(const char *name, const char *value);

/*
 * Defragmentation, for a program that knows every pointer to its blocks. Both calls take whatever
 * free takes, and neither can fail. After a pass over your blocks, call malloc_trim(0).
 */

/* 1 if the block lies in a sparse span that denser ones have room to take in, else 0. */
int phalloc_is_sparse(const void *block);

/*
 * Moves such a block to a dense span, and returns its address; returns any other as it is. A move
 * is like one by realloc, but the block keeps its usable size and its alignment.
 */
__attribute__((warn_unused_result)) void *phalloc_defragment(void *block);

/*
 * Compaction, for any program: sparse pages of small blocks come to share physical memory, and no
 * address or content changes. It needs no variable to be set. Returns about how many bytes it
 * saved.
 */
size_t phalloc_compact(void);

/*
 * The collector. These calls need no variable to be set. Blocks from malloc are then searched for
 * pointers but never reclaimed; PHALLOC_GC=collect makes them collectable too.
 *
 * A block stays alive while a pointer into it, or just past its end, is in a register, in any
 * memory outside the heap, or in a live block that is not pointer-free.
 */

typedef enum phalloc_gc_kind {
    PHALLOC_GC_COLLECTABLE,  /* starts zeroed, as does what realloc adds to it */
    PHALLOC_GC_POINTER_FREE, /* collectable, never searched, and not zeroed */
    PHALLOC_GC_UNCOLLECTABLE /* starts zeroed, is always searched, and lives until it is freed */
} phalloc_gc_kind;

void *phalloc_gc_malloc(size_t size);
void *phalloc_gc_malloc_pointer_free(size_t size);
void *phalloc_gc_malloc_uncollectable(size_t size);
/* The alignment is any power of two. */
void *phalloc_gc_aligned_alloc(phalloc_gc_kind kind, size_t alignment, size_t size);

/*
 * free and realloc take these blocks, and realloc keeps their kind. These two do the same in a
 * process whose malloc is not phalloc's. Resizing NULL gives a collectable block. Unlike realloc,
 * phalloc_gc_realloc also zeroes what it adds to an uncollectable block.
 */
void phalloc_gc_free(void *block);
void *phalloc_gc_realloc(void *block, size_t size);

/*
 * The start of the block that holds an address, or NULL; any value is safe. If `size` is not NULL
 * it receives the block's usable size. A block that was freed a moment ago may still be found.
 */
void *phalloc_gc_base(const void *address, size_t *size);

/*
 * Runs a whole major cycle, then any finalizers. EBUSY: it is disabled. EAGAIN: it could not be
 * sure.
 */
int phalloc_gc_collect(void);

/*
 * No cycle begins or ends between these two. Pairs nest, and count for the whole process. If the
 * process has other threads, the last phalloc_gc_enable does any work that has fallen due.
 */
void phalloc_gc_disable(void);
void phalloc_gc_enable(void);

/*
 * Between these two, allocations do not wait for the collector unless the heap nears its bound.
 * Pairs nest, and count for the whole process.
 */
void phalloc_gc_hold(void);
void phalloc_gc_release(void);

/*
 * Spends up to about this long on a cycle that is under way or soon due, then runs any finalizers.
 * It returns at once if there is none, and a hold does not stop it. A pause cannot be cut short, so
 * one may overrun the time. Returns 1 if the cycle has more to do, else 0.
 */
int phalloc_gc_work(uint64_t nanoseconds);

/* Searches memory that otherwise is not, such as part of a pointer-free block or of a device. */
int phalloc_gc_add_roots(const void *start, size_t size);
/* Forgets the added ranges that lie wholly within this one. */
void phalloc_gc_remove_roots(const void *start, size_t size);

/*
 * Leaves a range out of the search, even where it has been added. A live block is still searched as
 * its kind says. Do not exclude the frames of a stack that is in use.
 */
int phalloc_gc_exclude_roots(const void *start, size_t size);
/* Forgets the excluded ranges that lie wholly within this one. */
void phalloc_gc_remove_exclusions(const void *start, size_t size);

/* Threads' stacks and registers, added ranges and uncollectable blocks are roots in every scope. */
typedef enum phalloc_gc_root_scope {
    PHALLOC_GC_ROOTS_ALL,       /* so is all other memory, and what the kernel holds: the default */
    PHALLOC_GC_ROOTS_STATIC,    /* so are the global variables of the program and its libraries */
    PHALLOC_GC_ROOTS_REGISTERED /* nothing else is */
} phalloc_gc_root_scope;

/*
 * Sets where cycles look for pointers, and returns the scope that was set before. A search for
 * malloc's garbage, under PHALLOC_GC, still looks everywhere.
 */
int phalloc_gc_set_root_scope(phalloc_gc_root_scope scope);

/*
 * Types. A typed block is searched only at the fields that its layout names, and has no padding: a
 * pointer just past its end does not keep it alive. See docs/types.md.
 */

/* Part of an object: its size, and the byte offsets of its references, in ascending order. */
typedef struct phalloc_gc_fields {
    size_t size;
    const size_t *strong;
    size_t strong_count;
    const size_t *weak; /* such a field is set to 0 once its target is unreachable */
    size_t weak_count;
} phalloc_gc_fields;

typedef struct phalloc_gc_layout {
    phalloc_gc_fields head;
    phalloc_gc_fields tail; /* repeated after the head; all zeroes if there is none */
    /* A field holds a reference only if (field & tag_mask) == reference_tag. */
    uintptr_t tag_mask, reference_tag;
    /* A cycle may move a block to which only fields of typed blocks refer, and update those. */
    int movable;
} phalloc_gc_layout;

typedef struct phalloc_gc_type phalloc_gc_type;

/*
 * Copies a layout, for the life of the process. Fails with EINVAL or ENOMEM. If `cause` is not
 * NULL, it receives a constant string that says why, or NULL on success.
 */
const phalloc_gc_type *phalloc_gc_register_type(const phalloc_gc_layout *layout,
                                                const char **cause);

/* Allocates a collectable block of a head and `count` tails, zeroed. realloc keeps its type. */
void *phalloc_gc_new(const phalloc_gc_type *type, size_t count);

/* The type of the block that holds an address, or NULL; any value is safe. */
const phalloc_gc_type *phalloc_gc_type_of(const void *address);

/*
 * Keeps the block that holds an address alive and in place, until it has been unpinned as often.
 * Unpin a block before you free or resize it. EINVAL: there is no such block, or it is not pinned.
 */
int phalloc_gc_pin(const void *address);
int phalloc_gc_unpin(const void *address);

/* A hash of the identity of the block that holds an address. It is the same after a move. */
uint32_t phalloc_gc_hash(const void *address);

typedef enum phalloc_finalizer_order {
    PHALLOC_FINALIZE_ANY_ORDER,
    /* Before the blocks that it leads to. A block that leads back to itself is never finalized. */
    PHALLOC_FINALIZE_IN_ORDER,
    /* The same, but the block's own pointers to itself do not count. */
    PHALLOC_FINALIZE_IN_ORDER_IGNORING_SELF,
    /* In order, and also after the blocks that lead to it whose finalizers have any order. */
    PHALLOC_FINALIZE_LAST
} phalloc_finalizer_order;

typedef struct phalloc_finalizer {
    void (*run)(void *block, void *data); /* NULL: none */
    void *data;                           /* is kept alive until then */
    phalloc_finalizer_order order;
} phalloc_finalizer;

/*
 * Sets, or with NULL removes, the function that runs once after a collectable or pointer-free block
 * has become unreachable. Stores the one that it had in `previous`, unless that is NULL. Freeing
 * the block, or moving it with realloc, removes it too, and only that stops one that is already
 * due. EINVAL: not the start of such a block.
 *
 * Finalizers run with no lock held, in a thread that allocates a collectable or pointer-free block
 * or calls phalloc_gc_collect or phalloc_gc_work, and never inside malloc.
 */
int phalloc_gc_set_finalizer(void *block, const phalloc_finalizer *finalizer,
                             phalloc_finalizer *previous);
/* Runs those that are due, and returns how many. */
size_t phalloc_gc_run_finalizers(void);

/*
 * A weak reference. It is itself collectable, and must not be freed. Only a cycle clears a weak
 * reference, an ephemeron or a link: freeing its target, or moving that with realloc, does not.
 */
typedef struct phalloc_weak phalloc_weak;
phalloc_weak *phalloc_weak_new(void *target);
/* The target, or NULL once a cycle has found it unreachable. */
void *phalloc_weak_get(const phalloc_weak *weak);

/*
 * An ephemeron keeps its value alive only while both it and its key are reachable by other ways, so
 * the value may point to the key. The cycle that finds the key unreachable BREAKS it: its key and
 * its value are NULL from then on. The key is an address within a block, with no tag in its top
 * bits. An ephemeron is itself collectable, and must not be freed. EINVAL: the key is NULL.
 */
typedef struct phalloc_ephemeron phalloc_ephemeron;
phalloc_ephemeron *phalloc_ephemeron_new(void *key, void *value);
void *phalloc_ephemeron_key(const phalloc_ephemeron *ephemeron);
void *phalloc_ephemeron_value(const phalloc_ephemeron *ephemeron);
/* ENOENT: it is broken. */
int phalloc_ephemeron_set_value(phalloc_ephemeron *ephemeron, void *value);

/*
 * Gives a collectable block a stack, or other private memory outside the heap. That memory is then
 * no root: it is searched only if the owner is alive, as it is while a thread runs on the stack. A
 * block has one stack, which a size of 0 takes away, as does freeing the block. Do that before you
 * unmap the stack or put it to another use, unless you are in the owner's finalizer. Moving the
 * owner with realloc takes it away too. EINVAL: not the start of such a block, or the memory is in
 * the heap.
 */
int phalloc_gc_set_stack(void *owner, const void *start, size_t size);

typedef enum phalloc_link_life {
    PHALLOC_LINK_SHORT, /* cleared before the target's finalizer runs */
    PHALLOC_LINK_LONG   /* cleared when the target is reclaimed */
} phalloc_link_life;

/*
 * A weak link: the cycle that finds `target` unreachable stores NULL in `*link`. The link must be
 * in a pointer-free block or hold a disguised value, or it keeps the target alive. Remove it before
 * you free its memory. A link has one registration for each life. Returns 0, or 1 if it had one
 * already, which now has the new target.
 */
int phalloc_gc_add_link(void **link, const void *target, phalloc_link_life life);
/* Returns the target that it had, or NULL. */
void *phalloc_gc_remove_link(void **link, phalloc_link_life life);
/*
 * Passes a registration on, and writes to neither link. ENOENT: it has none. EEXIST: `to` has one.
 */
int phalloc_gc_move_link(void **from, void **to, phalloc_link_life life);

typedef struct phalloc_gc_settings {
    size_t growth_percent; /* PHALLOC_GC_GROWTH */
    size_t min_bytes;      /* PHALLOC_GC_MIN */
    size_t max_bytes;      /* collectable allocation fails past this heap size; 0: no limit */
    /* Not 0: finalizers run only in phalloc_gc_run_finalizers. */
    int finalize_on_demand;
    /* Not 0: no coroutine or signal stack lies within a thread's, so what is below it is dead. */
    int plain_stacks;
    /* These may be NULL. They are called with no lock held. */
    void (*finalizers_due)(void);        /* after a cycle, if finalize_on_demand is set */
    void *(*out_of_memory)(size_t size); /* gives the result of a call here that would fail */
} phalloc_gc_settings;

void phalloc_gc_get_settings(phalloc_gc_settings *settings);
void phalloc_gc_set_settings(const phalloc_gc_settings *settings);

/* Unlike the counters, these cost no walk. Sizes are in bytes, to within 256 KiB a thread. */
typedef struct phalloc_gc_statistics {
    uint64_t cycles, skipped_cycles;
    uint64_t pause_nanoseconds; /* in all */
    uint64_t reclaimed_bytes;   /* in all */
    uint64_t live_bytes;        /* after the last cycle */
    uint64_t used_bytes;        /* now: live, or garbage that is yet to be found */
    uint64_t heap_bytes;        /* used, or kept for reuse */
    uint64_t finalizers_due;
    uint64_t disabled; /* how deeply */
} phalloc_gc_statistics;

void phalloc_gc_get_statistics(phalloc_gc_statistics *statistics);

/*
 * Writes the leak report now, and returns how many blocks have leaked. ENOTSUP: PHALLOC_GC is not
 * `leaks`. EAGAIN: it could not be sure.
 */
long phalloc_report_leaks(int descriptor);

/*
 * Persistent heaps. A heap lives in a file, at the same address in every run, so its blocks may
 * point to each other. free, realloc and malloc_usable_size take them. These functions also leave
 * the cause of a failure for phalloc_last_error.
 */

typedef struct phalloc_heap phalloc_heap;

enum {
    PHALLOC_OPEN_EXISTING = 1,  /* fail with ENOENT instead of creating the file */
    PHALLOC_OPEN_NEW = 2,       /* fail with EEXIST unless it creates the file */
    PHALLOC_OPEN_READ_ONLY = 4, /* the latest commit, which then stays as it is */
    PHALLOC_OPEN_VERIFY = 8,    /* as by phalloc_verify */
    PHALLOC_OPEN_UNTRACKED =
        16 /* find changes by comparing pages, as when a device writes to them */
};

/* All zeroes is the default. */
typedef struct phalloc_open_options {
    unsigned flags;
    void *address;         /* of a new heap: a multiple of 2 MiB. NULL: a random one */
    const char *snapshot;  /* open this snapshot, read-only */
    size_t memory_bytes;   /* committed pages to keep in memory. 0: a quarter of the memory */
    size_t keep_snapshots; /* how many nameless snapshots to retain. 0: three */
    uint64_t keep_seconds; /* and for how long, but for the newest. 0: for ever */
    uint64_t reserved[4];  /* must be zero */
} phalloc_open_options;

/*
 * Opens the heap in a file, or creates it with mode 0600. `options` may be NULL. Only one opener at
 * a time can write. EBUSY: there is one. EINVAL: it is not a heap. EBADMSG: it is damaged or
 * truncated. ENOTSUP: its format is newer. EADDRINUSE: its address is taken.
 */
phalloc_heap *phalloc_open(const char *path, const phalloc_open_options *options);

/*
 * The heap that PHALLOC_PERSIST has given malloc. phalloc_close only commits it. ENOENT: there is
 * none. ENOTSUP: malloc is not phalloc's.
 */
phalloc_heap *phalloc_persistent_heap(void);

/*
 * Saves the heap as it is at one instant, atomically, and durably by the time it returns. After a
 * failure the last commit is intact, and the changes are still in memory. But if a sync failed, the
 * file may hold either commit, and further ones fail until the heap is opened again.
 */
int phalloc_commit(phalloc_heap *heap);

/*
 * Returns the heap to its last commit: contents, live blocks, roots and counts. It stays mapped,
 * and routes to it stay. No other thread may use the heap or its blocks during the call.
 */
int phalloc_rollback(phalloc_heap *heap);

/*
 * Moves a read-only heap to the latest commit. Returns 1 if there was a newer one, 0 if not, or -1.
 * No other thread may use the heap or its blocks during the call. Look roots up again afterwards.
 * After -1, do not read the blocks unless a later call succeeds: they may be a mix of two commits.
 */
int phalloc_refresh(phalloc_heap *heap);
/*
 * Waits until phalloc_refresh would return 1, and returns 1. Returns 0 after so many milliseconds,
 * unless they are negative, or when a signal handler cuts its sleep short. Other threads may read.
 */
int phalloc_await_commit(phalloc_heap *heap, int milliseconds);

/*
 * Commits, unless a live block on a page that has changed points out of the heap, at memory that
 * the next run will not have. That fails with EFAULT, and phalloc_last_error names the block.
 * Pointers into other heap files are fine. Any aligned word with such an address counts, even in
 * padding or in bytes that were never written: see docs/cxx.md.
 */
int phalloc_commit_checked(phalloc_heap *heap);

/* Has free erase such words from now on, so that none lies unwritten in a later block. */
int phalloc_wipe_freed(phalloc_heap *heap);

/*
 * Commits, then closes the heap even if that failed. Its blocks are then gone from memory. While
 * another thread is routed to it, these two fail with EBUSY and do nothing.
 */
int phalloc_close(phalloc_heap *heap);
/* Closes it without a commit, so that the next opener finds the last one. */
int phalloc_abandon(phalloc_heap *heap);

/* Reads the last commit and every snapshot, and checks all their checksums. EBADMSG: damage. */
int phalloc_verify(phalloc_heap *heap);

void *phalloc_heap_malloc(phalloc_heap *heap, size_t size);
void *phalloc_heap_calloc(phalloc_heap *heap, size_t count, size_t size);
void *phalloc_heap_aligned_alloc(phalloc_heap *heap, size_t alignment, size_t size);

/*
 * For a process whose malloc is not phalloc's, as under a sanitizer or after dlopen. They do as
 * free and realloc, but resizing NULL allocates in `heap`, and a size of 0 frees nothing.
 */
void phalloc_heap_free(void *block);
void *phalloc_heap_realloc(phalloc_heap *heap, void *block, size_t size);

/* The persistent heap or region that an address lies in, or NULL. Any value is safe. */
phalloc_heap *phalloc_heap_of(const void *address);

/*
 * Has this thread's malloc, its relatives and operator new allocate in the heap, or with NULL in
 * ordinary memory again. Stores the route that it had in `previous`, unless that is NULL. realloc
 * keeps a block in its heap, whatever the route.
 *
 * ENOTSUP: one of those functions is not phalloc's, as after dlopen, under a sanitizer or in a
 * program that has its own. To learn that, the first call gets and frees a small block from each.
 */
int phalloc_route(phalloc_heap *heap, phalloc_heap **previous);

/* A root is how the next run finds a block. Setting NULL removes it. ENOENT: there is none. */
void *phalloc_root_get(phalloc_heap *heap, const char *name);
int phalloc_root_set(phalloc_heap *heap, const char *name, void *block);

typedef struct phalloc_root {
    char name[120];
    void *block;
} phalloc_root;

/* Stores the first `capacity` roots, and returns how many there are. */
long phalloc_roots(phalloc_heap *heap, phalloc_root *roots, size_t capacity);

/*
 * Commits, and keeps that commit as a snapshot, whose number it returns. One without a name, from
 * NULL, is dropped when the options no longer retain it. The other functions take a snapshot by its
 * name, or by its number in decimal.
 */
int64_t phalloc_snapshot_keep(phalloc_heap *heap, const char *name);
int phalloc_snapshot_rename(phalloc_heap *heap, const char *snapshot, const char *name);
/* A snapshot that is pinned, or open in any process, is never dropped: that fails with EBUSY. */
int phalloc_snapshot_pin(phalloc_heap *heap, const char *snapshot, int pinned);
int phalloc_snapshot_drop(phalloc_heap *heap, const char *snapshot);

/*
 * Makes a snapshot the latest commit of a heap that is not open for writing. The commit that it
 * replaces is kept as a snapshot.
 */
int phalloc_snapshot_restore(const char *path, const char *snapshot);

typedef struct phalloc_snapshot {
    uint64_t number;
    uint64_t nanoseconds; /* when it was committed, since 1970 */
    uint64_t own_bytes;   /* in the file for its sake alone */
    int pinned;
    char name[88]; /* may be empty */
} phalloc_snapshot;

/* Stores the oldest `capacity` snapshots, and returns how many there are. */
long phalloc_snapshots(phalloc_heap *heap, phalloc_snapshot *snapshots, size_t capacity);

/*
 * Reference counts, for persistent blocks that are shared. A new block has one reference. These
 * return how many it then has, and 0 for NULL. EINVAL: it is not the start of such a block.
 *
 * The last release calls `destroy`, unless that is NULL, and then frees the block. Do not pass a
 * block to free or realloc while it has more than one reference.
 */
long phalloc_retain(void *block);
long phalloc_release(void *block, void (*destroy)(void *block));
long phalloc_references(const void *block);

/*
 * The slow collector frees the blocks that no pointer leads to, from a root or from the program's
 * registers and memory. It works in a snapshot, while the program goes on and commits.
 */

enum {
    PHALLOC_HEAP_GC_PAST_END = 1,   /* a pointer just past a block keeps it alive: the default */
    PHALLOC_HEAP_GC_ALIGNED = 2,    /* all pointers in the heap lie at multiples of 8 */
    PHALLOC_HEAP_GC_NO_PAST_END = 4 /* no block is held only by a pointer just past its end */
};

/* All zeroes is the default. */
typedef struct phalloc_heap_gc_options {
    unsigned flags;
    size_t memory_bytes;  /* 0: 64 MiB */
    uint64_t reserved[2]; /* must be zero */
} phalloc_heap_gc_options;

/*
 * Commits, so call it only where you could call phalloc_commit. Then it begins a collection and
 * returns 0, or resumes one that an earlier run left and returns 1. `options` may be NULL.
 * ENOENT: the heap has no roots. EALREADY: it has begun. EAGAIN: it cannot see all that the program
 * holds. ENOSPC: the disk has no room for its work. ENOTSUP: it is the heap of PHALLOC_PERSIST.
 */
int phalloc_heap_gc_begin(phalloc_heap *heap, const phalloc_heap_gc_options *options);

/*
 * Collects for about this long, in any thread and at any time. It never commits: what it frees is
 * free at once, and in the file with your next commit. Returns 1 if there is more to do, else 0.
 * After a failure, or once the heap is closed, it has stopped; phalloc_heap_gc_begin resumes it.
 */
int phalloc_heap_gc_work(phalloc_heap *heap, uint64_t nanoseconds);

/* Gives up any collection, this run's or an earlier one's, and drops its snapshot. */
int phalloc_heap_gc_cancel(phalloc_heap *heap);

enum {
    PHALLOC_HEAP_GC_NONE,
    PHALLOC_HEAP_GC_MARKING,
    PHALLOC_HEAP_GC_SWEEPING,
    PHALLOC_HEAP_GC_DONE
};

/* Of the collection that is under way or has just ended, so far. */
typedef struct phalloc_heap_gc_report {
    uint64_t stage;
    uint64_t used_bytes, reached_bytes, unreached_bytes; /* in its snapshot */
    uint64_t held_bytes; /* reached only from the program's registers and memory */
    uint64_t freed_blocks, freed_bytes;
    uint64_t spared_bytes;   /* unreached, but perhaps reused since */
    uint64_t outside_words;  /* that seem to point at code or ordinary memory */
    uint64_t salvaged_pages; /* damaged, but with a good copy */
    uint64_t damaged_pages;  /* with none */
    uint64_t reserved[5];
} phalloc_heap_gc_report;

int phalloc_heap_gc_get_report(phalloc_heap *heap, phalloc_heap_gc_report *report);

/*
 * A collection that meets a damaged page frees nothing. It lists the heads of the structures that
 * it could not reach in these instead, the first of which has this root.
 */
#define PHALLOC_LOST_AND_FOUND "lost+found"

typedef struct phalloc_orphans {
    struct phalloc_orphans *next;
    size_t count;
    void *blocks[510];
} phalloc_orphans;

typedef struct phalloc_heap_statistics {
    void *address;
    uint64_t heap_bytes; /* of addresses */
    uint64_t file_bytes; /* on disk, without the holes */
    uint64_t log_bytes;
    /* Since it was opened. */
    uint64_t commits, checkpoints, spills, written_bytes, pause_nanoseconds;
    uint64_t is_tracked; /* 1 if the kernel tracks its writes, as of the last commit */
    uint64_t reserved[6];
} phalloc_heap_statistics;

int phalloc_heap_get_statistics(phalloc_heap *heap, phalloc_heap_statistics *statistics);

/*
 * Regions: heaps in ordinary memory whose blocks are all freed at once. The calls above from
 * phalloc_heap_malloc to phalloc_route take a region too, as does
 * phalloc_heap_get_statistics, which fills in only `heap_bytes`. The calls that need a file fail
 * with ENOTSUP. Any thread may allocate in a region, and free or resize its blocks. Only memory
 * limits their number.
 */

phalloc_heap *phalloc_region_create(void);

/*
 * Frees all of the region's blocks, and ends this thread's route to it, if it has one. No other
 * thread may be using the region or its blocks. While one is routed to it, this fails with EBUSY
 * and does nothing. NULL is ignored.
 */
int phalloc_region_destroy(phalloc_heap *region);

/* This thread's last failure with a heap or an option, in words; or an empty string. */
const char *phalloc_last_error(void);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
