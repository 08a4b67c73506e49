/*
 * The thread registry. It gives each thread its caches and arenas, and numbers the spaces.
 *
 * A thread has one cache for each kind that it uses in the primary space, and one in each
 * secondary space (a persistent heap) that it uses. Each such cache has an arena to itself. When
 * the thread ends, its caches are flushed and its arenas abandoned, and the next new thread takes
 * them over. None of these structures is ever freed, so a pointer to one stays valid.
 *
 * A thread is ATTACHED from its first allocation, or after many frees, until its key destructor
 * runs. Otherwise its thread-local pointers name the closed cache, and it uses fallback arenas.
 */
#pragma once

#include "lib/base/options.h"
#include "lib/heap/thread/all_locks.h"
#include "lib/heap/thread/cache.h"

#include <time.h>

enum {
    /* Enough for the regions that one piece of code works with, and one cache line to search. */
    PH_REGION_CACHES = PH_CACHE_LINE / sizeof(void *),
    /* Holds a message with a long path in it. */
    PH_LAST_ERROR_SIZE = 512,
    PH_CACHE_INDEX_END = PH_KINDS + 1 + PH_MAX_SECONDARY_SPACES,
    /* TLS is scarce for a library that dlopen loads, so only malloc's kinds have places there. */
    PH_KINDS_IN_TLS = PH_KIND_MANAGED_MALLOC + 1,
    PH_OTHER_KINDS = PH_KINDS - PH_KINDS_IN_TLS,
};

/* What ph_thread_caches and ph_fast_caches would hold for the other kinds. */
struct ph_other_caches {
    struct ph_cache *own[PH_OTHER_KINDS], *fast[PH_OTHER_KINDS];
};

/* A thread's state. Only that thread writes it, except as noted. */
struct ph_thread {
    /*
     * The region that each of `region_caches` serves, or NULL (region_cache.h). Written under that
     * region's lock. Any thread may clear an entry (release).
     */
    alignas(PH_CACHE_LINE) _Atomic(struct ph_region *) cached_regions[PH_REGION_CACHES];
    struct ph_region_cache *region_caches[PH_REGION_CACHES]; /* made in order, as needed */
    size_t region_misses, region_evictions;
    struct ph_region *dead_region; /* the last one destroyed, kept for the next to be created */

    /* The cache that malloc is routed to, or NULL (route.h). Release; other threads acquire. */
    _Atomic(struct ph_cache *) route;
    struct ph_cache *last_secondary; /* the cache of the secondary space used last, or NULL */

    struct ph_other_caches other_caches;

    _Atomic clockid_t cpu_clock; /* of its processor time; other threads read it, relaxed */

    /* Written under the registry's lock. */
    struct ph_cache *caches[PH_CACHE_INDEX_END]; /* by ph_cache_index, or NULL */
    struct ph_thread *next, *next_unused;

    char last_error[PH_LAST_ERROR_SIZE];
    /* A C++ exception under construction, and the handle of the route that was lifted for it. */
    struct ph_unthrown {
        const void *exception;
        void *route;
    } unthrown;

    /* For manual blocks of the primary space. Embedded, so that one pointer finds both. */
    alignas(PH_CACHE_LINE) struct ph_cache cache;
};

/* A mapping that ph_registry_allocate cuts up. Batches are not roots for the collector. */
struct ph_registry_batch {
    alignas(PH_CACHE_LINE) const struct ph_registry_batch *next;
    size_t size;
};

#pragma GCC visibility push(hidden)
extern struct ph_space ph_primary_space;

/* The state of every thread that is not attached. It has no arena, and its bins never open. */
extern struct ph_thread ph_no_thread;

/* This thread's caches in the primary space. Never NULL, so the fast paths need no test. */
extern PH_THREAD_LOCAL struct ph_cache *ph_thread_caches[PH_KINDS_IN_TLS];
/*
 * The caches that the fast paths allocate from. These equal ph_thread_caches, except while sampling
 * is on (the closed cache) or malloc is routed (route.h).
 */
extern PH_THREAD_LOCAL struct ph_cache *ph_fast_caches[PH_KINDS_IN_TLS];
extern PH_THREAD_LOCAL const struct ph_other_caches *ph_other_caches; /* never NULL */

/* Guards the variables below, and the creation and reuse of threads, caches, arenas and regions. */
extern struct ph_lock ph_registry_lock;
extern const struct ph_registry_batch *ph_registry_batches;
/* By number, from 1. Spaces are only ever added, and the total is then released. */
extern struct ph_space *ph_secondary_spaces[1 + PH_MAX_SECONDARY_SPACES];
extern _Atomic size_t ph_secondary_total;
#pragma GCC visibility pop

#define ph_closed_cache (&ph_no_thread.cache)
#define ph_thread_cache (ph_thread_caches[PH_KIND_MANUAL]) /* free pushes on this one */
#define ph_malloc_cache (ph_fast_caches[PH_KIND_MANUAL])   /* malloc pops from this one */

/* Returns this thread's cache for a kind in the primary space, or the closed cache. */
PH_INLINE struct ph_cache *ph_cache_of_kind(size_t kind) {
    return kind < PH_KINDS_IN_TLS ? ph_thread_caches[kind]
                                  : ph_other_caches->own[kind - PH_KINDS_IN_TLS];
}

/* Returns the cache that a kind's fast path allocates from. */
PH_INLINE struct ph_cache *ph_fast_cache(size_t kind) {
    return kind < PH_KINDS_IN_TLS ? ph_fast_caches[kind]
                                  : ph_other_caches->fast[kind - PH_KINDS_IN_TLS];
}

/* Returns the calling thread's state, or &ph_no_thread. */
PH_INLINE struct ph_thread *ph_self(void) {
    return (struct ph_thread *)((char *)ph_thread_cache - offsetof(struct ph_thread, cache));
}

PH_INLINE bool ph_is_attached(void) {
    return ph_thread_cache != ph_closed_cache;
}

/* A secondary space has only manual blocks, so one index covers both the kind and the space. */
PH_INLINE size_t ph_cache_index(size_t space_number, enum ph_kind kind) {
    return space_number ? PH_KINDS + space_number : kind;
}

/* Returns `cache`, or the closed cache while sampling sends every request to a slow path. */
static inline struct ph_cache *ph_unless_sampling(struct ph_cache *cache) {
    return ph_options.sample ? ph_closed_cache : cache;
}

static inline size_t ph_secondary_count(void) {
    return atomic_load_explicit(&ph_secondary_total, memory_order_acquire);
}

/* Gives a new space its number, for good. Returns false if there are too many spaces. */
bool ph_secondary_register(struct ph_space *space);

/* Returns the secondary space that contains an address, or NULL. Safe on any value. */
struct ph_space *ph_secondary_space_at(const void *address);

/* Attaches this thread unless it has ended or memory has run out, and returns ph_self(). */
struct ph_thread *ph_thread_attach(void);

/* Counts a free, and attaches a thread that has freed enough. Returns whether it is attached. */
bool ph_thread_attach_to_free(void);

/* The slow half of ph_own_cache. */
struct ph_cache *ph_thread_attach_cache(struct ph_space *space, enum ph_kind kind);

/* Returns this thread's cache for a space and kind, made if need be; NULL if it cannot have one. */
PH_INLINE struct ph_cache *ph_own_cache(struct ph_space *space, enum ph_kind kind) {
    return PH_LIKELY(space == &ph_primary_space && ph_cache_of_kind(kind) != ph_closed_cache)
               ? ph_cache_of_kind(kind)
               : ph_thread_attach_cache(space, kind);
}

/* Frees the blocks in all of this thread's caches. */
void ph_thread_close_caches(void);

/* Applies ph_options to a thread that allocated before they were read. */
void ph_thread_configure(void);

/* Records the thread's processor clock, which is another in a forked child. */
void ph_thread_note_clock(void);

/* In a forked child, with every allocator lock: leaves the other threads' state to new threads. */
void ph_thread_forget_others(void);

/* The functions below return NULL if memory has run out. */

/* With the registry's lock: returns zeroed memory, aligned to a cache line, for good. */
void *ph_registry_allocate(size_t size);

/* Returns `*place`, after storing a new arena there if it is NULL. No thread owns that arena. */
struct ph_arena *ph_ensure_arena(struct ph_arena *_Atomic *place, struct ph_space *space,
                                 enum ph_kind kind, const struct ph_arena_role *role);

/* Returns the arena for threads with no cache. Never fails for the primary space and kind. */
struct ph_arena *ph_fallback_arena(struct ph_space *space, enum ph_kind kind);
