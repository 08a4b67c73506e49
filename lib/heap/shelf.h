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

#include "lib/heap/span.h"

/* Any thread may call this. `change` may be negative, modulo 2^64. */
void ph_shelf_add_idle(struct ph_arena *arena, size_t change);
/* Tells the space exactly. It is otherwise told in large steps, to keep its cache line quiet. */
void ph_shelf_publish_idle(struct ph_arena *arena);

/*
 * The space's totals may be out by this much for each arena, and by its allowance; but its idle
 * memory is never understated by more than this.
 */
#define PH_SHELF_TOLERANCE (256 * PH_KIB)

static inline bool ph_shelf_is_news(const struct ph_arena *arena, size_t change) {
    const size_t tolerance = PH_SHELF_TOLERANCE + ph_load(&arena->allowance);
    return change + tolerance > 2 * tolerance;
}

/* Adds to one of the space's totals by way of the arena's `unpublished` share of it. */
static inline void ph_shelf_add(const struct ph_arena *arena, _Atomic size_t *total,
                                size_t *unpublished, size_t change) {
    *unpublished += change;
    if (ph_shelf_is_news(arena, *unpublished)) {
        ph_add(total, *unpublished);
        *unpublished = 0;
    }
}

/* After blocks have been taken from a span that was not full. */
void ph_shelf_note_taken(struct ph_arena *arena, struct ph_record *span, size_t bytes);

void ph_shelf_move(struct ph_arena *arena, struct ph_record *span, enum ph_span_state state);

/* Makes the span the arena's, and open. */
void ph_shelf_adopt(struct ph_arena *arena, struct ph_record *span);
/* Takes it off the arena's lists; the caller sets its next owner. */
void ph_shelf_disown(struct ph_arena *arena, struct ph_record *span);

/* Gives the oldest empty spans to the space until at most `keep` bytes are left. */
void ph_shelf_give_empties(struct ph_arena *arena, size_t keep);

/* False if the allowance has no room for the run. */
bool ph_shelf_keep_spare(struct ph_arena *arena, ph_slot first);
/* One of this shape or a little longer, or 0. */
ph_slot ph_shelf_take_spare(struct ph_arena *arena, struct ph_shape shape);
/* Gives the space those that are in the way of a run that would grow over these slots. */
void ph_shelf_give_spares_within(struct ph_arena *arena, ph_slot from, ph_slot to);

void ph_shelf_set_allowance(struct ph_arena *arena, size_t allowance);

void ph_shelf_review(struct ph_arena *arena, struct ph_record *span);

/* After blocks have been freed. The span may then be gone. */
PH_INLINE void ph_shelf_note_frees(struct ph_arena *arena, struct ph_record *span) {
    if (PH_UNLIKELY(span->used <= span->review_at))
        ph_shelf_review(arena, span);
}
