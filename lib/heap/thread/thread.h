/*
 * The process's spaces and its threads: which cache each has, what becomes of it when
 * the thread ends or the process forks, and how to take every lock.
 */
#pragma once

#include "lib/base/options.h"
#include "lib/heap/thread/cache.h"

#pragma GCC visibility push(hidden)
extern struct ph_space ph_ordinary_space;

/* Its bins never open. It stands in for a thread that has no cache yet, or none any more. */
extern struct ph_cache ph_shared_cache;

/* Never NULL, so the fast paths need no test. */
extern PH_THREAD_LOCAL struct ph_cache *ph_thread_caches[PH_KINDS];
/*
 * Where the fast paths allocate from: the same; the shared cache while sampling is on; or a guest's
 * or a region's while malloc is routed there (guest.h, region_cache.h).
 */
extern PH_THREAD_LOCAL struct ph_cache *ph_thread_sources[PH_KINDS];

/* By number, from 1. Only ever added to, under the registry's lock (release). */
extern struct ph_space *ph_secondary_spaces[1 + PH_MAX_SECONDARY_SPACES];
extern _Atomic size_t ph_secondary_total;
#pragma GCC visibility pop

static inline struct ph_cache *ph_usual_source(struct ph_cache *cache) {
    return ph_options.sample ? &ph_shared_cache : cache;
}

static inline size_t ph_secondary_count(void) {
    return atomic_load_explicit(&ph_secondary_total, memory_order_acquire);
}

/* Makes a zeroed space a guest, for good. False if there are too many. */
bool ph_secondary_register(struct ph_space *space);

/* A new arena that no thread will call its own. NULL if memory has run out. */
struct ph_arena *ph_create_abandoned_arena(struct ph_space *space, enum ph_kind kind);

#define ph_thread_cache (ph_thread_caches[PH_KIND_ORDINARY])
#define ph_thread_source (ph_thread_sources[PH_KIND_ORDINARY])

/*
 * Gives this thread a cache for a kind if it can have one. Returns that or a shared one; or NULL if
 * memory has run out, but never for the ordinary kind.
 */
struct ph_cache *ph_thread_attach(enum ph_kind kind);

/* Likewise in a guest. */
struct ph_cache *ph_thread_attach_guest(struct ph_space *space);

PH_INLINE struct ph_cache *ph_thread_own_cache(struct ph_space *space, enum ph_kind kind) {
    if (PH_UNLIKELY(space != &ph_ordinary_space))
        return ph_thread_attach_guest(space);
    struct ph_cache *cache = ph_thread_caches[kind];
    return PH_LIKELY(cache != &ph_shared_cache) ? cache : ph_thread_attach(kind);
}

/* The one that all threads take samples from. Its bins never open. NULL if memory has run out. */
struct ph_cache *ph_thread_cache_of_samples(enum ph_kind kind);

/* Frees what this thread's caches hold. */
void ph_thread_close_caches(void);

/* Whether a thread with no cache frees enough to deserve one. Counts a free. */
bool ph_thread_frees_often(void);

/* Stops every slow path in other threads; this thread may still use the heap. Calls nest. */
void ph_lock_everything(void);
void ph_unlock_everything(void);

/* Calls `visit` on each lock that ph_lock_everything takes, in order of rank. */
typedef void ph_lock_visitor(struct ph_lock *lock);
void ph_visit_every_lock(ph_lock_visitor *visit);

/* In a forked child, with every lock: leaves the other threads' caches to new threads. */
void ph_thread_forget_others(void);
