/*
 * An arena's lists of spans, and its count of the memory that lies idle in them.
 *
 * A span's state (enum ph_span_state) follows its number of used blocks. The state is reviewed only
 * each time that number falls by a quarter, so a free costs one comparison.
 *
 * The run of a freed large block may stay with the arena as a CACHED RUN. A cached run keeps its
 * tag, so that nothing shared is written, and is counted and freed along with the empty spans.
 *
 * All but the first two functions need the arena's lock.
 */
#pragma once

#include "lib/heap/span/span.h"

/* Adds `change`, which may be negative modulo 2^64, to the arena's idle bytes. */
void ph_arena_add_idle(struct ph_arena *arena, size_t change);
/* Brings the arena's share of the space's idle bytes exactly up to date. */
void ph_arena_publish_idle(struct ph_arena *arena);

/*
 * Arenas update the space's totals in large steps, so that threads seldom share a cache line. Each
 * arena's share may be out by this much plus its allowance.
 */
#define PH_PUBLISH_THRESHOLD (256 * PH_KIB)

/* Idle memory that is not published escapes the budget, so an arena understates it by less. */
#define PH_MAX_UNPUBLISHED_IDLE PH_SLICE_SIZE

static inline bool ph_arena_should_publish(const struct ph_arena *arena, size_t change) {
    const size_t tolerance = PH_PUBLISH_THRESHOLD + ph_load(&arena->allowance);
    return change + tolerance > 2 * tolerance;
}

/* Adds to one of the space's totals by way of the arena's `unpublished` share of it. */
static inline void ph_arena_add_to_total(const struct ph_arena *arena, _Atomic size_t *total,
                                         size_t *unpublished, size_t change) {
    *unpublished += change;
    if (ph_arena_should_publish(arena, *unpublished)) {
        ph_add(total, *unpublished);
        *unpublished = 0;
    }
}

/* Updates the totals and the span's state after `bytes` of blocks have been taken from it. */
void ph_span_note_taken(struct ph_arena *arena, struct ph_run_info *span, size_t bytes);

/* Moves a span to the lists of a state. */
void ph_span_set_state(struct ph_arena *arena, struct ph_run_info *span, enum ph_span_state state);

/* Makes the arena the span's owner, and the span partial. */
void ph_span_adopt(struct ph_arena *arena, struct ph_run_info *span);
/* Takes a span off the arena's lists. The caller sets its next owner. */
void ph_span_disown(struct ph_arena *arena, struct ph_run_info *span);

/* Frees the oldest empty spans and cached runs to the space, down to `keep` bytes. */
void ph_arena_free_empty_runs(struct ph_arena *arena, size_t keep);

/* Frees a large block by caching its run. False unless it is manual and within the allowance. */
bool ph_cached_run_add(struct ph_arena *arena, ph_slice first);
/* Takes a cached run of this shape or a little longer. Returns 0 if there is none. */
ph_slice ph_cached_run_take(struct ph_arena *arena, struct ph_shape shape);
/* Frees the cached runs that start among these slices, so that a large block can grow over them. */
void ph_cached_runs_free_within(struct ph_arena *arena, ph_slice from, ph_slice to);

/* Brings all of the arena's shares of the space's totals exactly up to date. */
void ph_arena_publish_all(struct ph_arena *arena);

void ph_arena_set_allowance(struct ph_arena *arena, size_t allowance);

/* Gives a span the state that suits its used blocks. An empty one may be freed to the space. */
void ph_span_review_state(struct ph_arena *arena, struct ph_run_info *span);

/*
 * With every allocator lock, when memory has run out: makes every span that has a free block
 * available, for as long as the heap stays near its size. Only the first call in that time walks
 * the heap. This is not the usual rule because refills then get fewer blocks from each span.
 */
void ph_span_offer_every_block(struct ph_space *space);

/* Reviews the span's state if that is due, after blocks have been freed. */
PH_INLINE void ph_span_note_frees(struct ph_arena *arena, struct ph_run_info *span) {
    if (PH_UNLIKELY(span->used <= span->review_at))
        ph_span_review_state(arena, span);
}
