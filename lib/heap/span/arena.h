/* Takes blocks from an arena's spans, and finds it more spans when it runs out. */
#pragma once

#include "lib/heap/span/span.h"

/* Adds a zeroed arena to the space. */
void ph_arena_start(struct ph_arena *arena, struct ph_space *space, enum ph_kind kind,
                    enum ph_lock_rank rank);

static inline struct ph_arena *ph_first_arena(const struct ph_space *space) {
    return atomic_load_explicit(&space->arenas, memory_order_acquire);
}

/* The next in a walk that goes round for ever; NULL starts it. */
static inline struct ph_arena *ph_arena_after(const struct ph_space *space,
                                              const struct ph_arena *arena) {
    return arena && arena->next ? arena->next : ph_first_arena(space);
}

static inline struct ph_arena *ph_first_region_arena(const struct ph_space *space) {
    return atomic_load_explicit(&space->region_arenas, memory_order_acquire);
}

/* The next in a walk that goes on from the threads' arenas to the regions', and then ends. */
static inline struct ph_arena *ph_next_of_all_arenas(const struct ph_space *space,
                                                     const struct ph_arena *arena) {
    return arena->next || arena->is_region ? arena->next : ph_first_region_arena(space);
}

/* With every lock: leaves no remote free waiting. */
void ph_remote_drain_all(const struct ph_space *space);

/* The rest need the arena's lock. */

/* A span of the arena's with a free block, or NULL. */
static inline struct ph_run_info *ph_arena_room(const struct ph_arena *arena, size_t size_class) {
    const struct ph_class_spans *shelf = &arena->by_class[size_class];
    const ph_slice first = shelf->open.first ? shelf->open.first : shelf->empty.last;
    return first ? ph_run_info(arena->space, first) : NULL;
}

/* The same, but NULL only if memory has run out. It may let go of the lock for a while. */
struct ph_run_info *ph_arena_stock(struct ph_arena *arena, size_t size_class);

/* With no arena's lock. An allowance otherwise fades only when some thread goes to the space. */
void ph_arena_decay_allowances(struct ph_space *space);

/* A run for a large block, from idle memory if there is any. It too may let go of the lock. */
struct ph_grant ph_arena_take_large(struct ph_arena *arena, struct ph_run_request request);

/*
 * Fills `blocks` with up to `count`, from such a span and then from others of its class. The one to
 * use first is at the end. Returns how many.
 */
size_t ph_arena_take(struct ph_arena *arena, struct ph_run_info *span, void **blocks, size_t count);

/* One block for the program, as ph_span_take_one gives it. */
void *ph_arena_take_one(struct ph_arena *arena, struct ph_run_info *span,
                        struct ph_byte_range *dirty);
