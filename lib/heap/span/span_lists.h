/*
 * An arena's lists of spans, and the count of memory that lies idle in them.
 *
 * A span's state (types.h) follows its number of used blocks, but is reconsidered only each time
 * that falls by a quarter, so freeing costs one comparison. Unless noted, these functions need
 * the arena's lock.
 *
 * The run that a large block leaves may stay with the arena as a SPARE. It keeps its tag, so that
 * nothing shared is written, and is listed and counted as an empty span of class 0.
 */
#pragma once

#include "lib/heap/span/span.h"

/* Any thread may call this. `change` may be negative, modulo 2^64. */
void ph_arena_add_idle(struct ph_arena *arena, size_t change);
/* Tells the space exactly. It is otherwise told in large steps, to keep its cache line quiet. */
void ph_arena_publish_idle(struct ph_arena *arena);

/*
 * The space's totals may be out by this much for each arena, and by its allowance; but its idle
 * memory is never understated by more than this.
 */
#define PH_PUBLISH_THRESHOLD (256 * PH_KIB)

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

/* After blocks have been taken from a span that was not full. */
void ph_span_note_taken(struct ph_arena *arena, struct ph_run_info *span, size_t bytes);

void ph_span_set_state(struct ph_arena *arena, struct ph_run_info *span, enum ph_span_state state);

/* Makes the span the arena's, and open. */
void ph_span_adopt(struct ph_arena *arena, struct ph_run_info *span);
/* Takes it off the arena's lists; the caller sets its next owner. */
void ph_span_disown(struct ph_arena *arena, struct ph_run_info *span);

/* Gives the oldest empty spans to the space until at most `keep` bytes are left. */
void ph_arena_free_empty_runs(struct ph_arena *arena, size_t keep);

/* False if the allowance has no room for the run. */
bool ph_cached_run_add(struct ph_arena *arena, ph_slice first);
/* One of this shape or a little longer, or 0. */
ph_slice ph_cached_run_take(struct ph_arena *arena, struct ph_shape shape);
/* Gives the space those that are in the way of a run that would grow over these slices. */
void ph_cached_runs_free_within(struct ph_arena *arena, ph_slice from, ph_slice to);

void ph_arena_set_allowance(struct ph_arena *arena, size_t allowance);

void ph_span_review_state(struct ph_arena *arena, struct ph_run_info *span);

/* After blocks have been freed. The span may then be gone. */
PH_INLINE void ph_span_note_frees(struct ph_arena *arena, struct ph_run_info *span) {
    if (PH_UNLIKELY(span->used <= span->review_at))
        ph_span_review_state(arena, span);
}
