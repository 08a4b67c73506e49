/*
 * Arenas: where caches get their blocks. An arena takes blocks from its spans, and finds another
 * span when a class has none with room. Blocks come back through flush.h.
 *
 * An arena's lock is nearly always free for its own thread, which takes it to refill, to flush and
 * for each call on a large block. Threads that want its idle memory only try the lock. These wait:
 *
 *   - the threads that share an arena: that of a region, of samples, or of threads with no cache;
 *   - a thread that frees blocks without a cache, and the collector's sweep (ph_lock_owner);
 *   - a thread that restores runs, on the lock of the backing's abandoned arena;
 *   - ph_lock_allocator, for a pause, a fork, a trim or the counters.
 */
#pragma once

#include "lib/heap/span/span.h"

extern PH_HIDDEN const struct ph_arena_role ph_thread_role, /* one thread's at a time */
    ph_abandoned_role,                                      /* holds spans for threads to take */
    ph_sample_role,                                         /* all threads' sampled blocks */
    ph_region_role;                                         /* one region's */

/* Adds a zeroed arena to the space. */
void ph_arena_start(struct ph_arena *arena, struct ph_space *space, enum ph_kind kind,
                    const struct ph_arena_role *role);

/* Starts a walk by `next` over all arenas but the regions'. It needs no lock. */
static inline struct ph_arena *ph_first_arena(const struct ph_space *space) {
    return atomic_load_explicit(&space->arenas, memory_order_acquire);
}

static inline struct ph_arena *ph_first_region_arena(const struct ph_space *space) {
    return atomic_load_explicit(&space->region_arenas, memory_order_acquire);
}

/* Steps a walk that starts at ph_first_arena and goes on to the regions' arenas. */
static inline struct ph_arena *ph_next_of_all_arenas(const struct ph_space *space,
                                                     const struct ph_arena *arena) {
    return arena->next || arena->role.span_tag == PH_TAG_REGION ? arena->next
                                                                : ph_first_region_arena(space);
}

static inline bool ph_is_abandoned(const struct ph_arena *arena) {
    return atomic_load_explicit(&arena->abandoned, memory_order_relaxed);
}

/* Leaves no remote free waiting in the space. The caller holds every allocator lock. */
void ph_remote_drain_all(const struct ph_space *space);

/*
 * With every allocator lock, when memory has run out: gives the arena a span of the class that has
 * a free block, if it or any peer has one.
 */
void ph_arena_take_last_room(struct ph_arena *arena, size_t size_class);

/* Decays the allowances of arenas that are not busy. The caller holds no arena's lock. */
void ph_arena_decay_allowances(struct ph_space *space);

/*
 * The functions below need the arena's lock. Those that take memory may exchange it for the arena's
 * grow lock meanwhile.
 */

/* Whether the class can take a block without another span. */
static inline bool ph_arena_has_room(const struct ph_arena *arena, size_t size_class) {
    return arena->by_class[size_class].partial.first || arena->by_class[size_class].empty.last;
}

/*
 * Fills `blocks` with up to `count` free blocks for a cache, the one to use first at the end.
 * Returns how many, which is 0 only if memory has run out.
 */
size_t ph_arena_take(struct ph_arena *arena, size_t size_class, void **blocks, size_t count);

/* Takes one block for the program, as ph_span_take_one does. NULL if memory has run out. */
void *ph_arena_take_one(struct ph_arena *arena, size_t size_class, struct ph_byte_range *nonzero);

/* Takes a run for a large block from the space, out of idle memory if there is any. */
struct ph_grant ph_arena_take_large(struct ph_arena *arena, struct ph_run_request request);
