/*
 * An arena's lists of spans, and the count of memory that lies idle in them.
 *
 * A span's state (types.h) follows its number of used blocks, but is reconsidered only each time
 * that falls by a quarter, so freeing costs one comparison. Unless noted, these functions need
 * the arena's lock.
 */
#pragma once

#include "lib/heap/span.h"

/* Any thread may call this. `change` may be negative, modulo 2^64. */
void ph_shelf_add_idle(struct ph_arena *arena, size_t change);
/* Tells the space exactly. It is otherwise told in large steps, to keep its cache line quiet. */
void ph_shelf_publish_idle(struct ph_arena *arena);

/* The space's totals may be out by this much for each arena. */
#define PH_SHELF_TOLERANCE (256 * PH_KIB)

static inline bool ph_shelf_is_news(size_t change) {
    return change + PH_SHELF_TOLERANCE > 2 * PH_SHELF_TOLERANCE;
}

/* Adds to one of the space's totals by way of the arena's `unpublished` share of it. */
static inline void ph_shelf_add(_Atomic size_t *total, size_t *unpublished, size_t change) {
    *unpublished += change;
    if (ph_shelf_is_news(*unpublished)) {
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

void ph_shelf_review(struct ph_arena *arena, struct ph_record *span);

/* After blocks have been freed. The span may then be gone. */
PH_INLINE void ph_shelf_note_frees(struct ph_arena *arena, struct ph_record *span) {
    if (PH_UNLIKELY(span->used <= span->review_at))
        ph_shelf_review(arena, span);
}
