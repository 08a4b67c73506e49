#include "lib/heap/shelf.h"

#include "lib/heap/list.h"

/* Empty spans stay with their arena up to here, so that most swings never take the space's lock. */
#define MOST_EMPTY_BYTES (4 * PH_MIB)

void ph_shelf_publish_idle(struct ph_arena *arena) {
    const size_t idle = ph_load(&arena->idle_bytes);
    const size_t told =
        atomic_exchange_explicit(&arena->published_idle, idle, memory_order_relaxed);
    if (idle != told)
        ph_add(&arena->space->idle_bytes, idle - told);
}

void ph_shelf_add_idle(struct ph_arena *arena, size_t change) {
    const size_t idle =
        atomic_fetch_add_explicit(&arena->idle_bytes, change, memory_order_relaxed) + change;
    if (ph_shelf_is_news(idle - ph_load(&arena->published_idle)))
        ph_shelf_publish_idle(arena);
}

static struct ph_list *list_by_size(struct ph_arena *arena, struct ph_shelf *shelf,
                                    enum ph_span_state state) {
    if (state == PH_SPAN_FULL)
        return arena->is_region ? &arena->full : NULL;
    return state == PH_SPAN_EMPTY ? &shelf->empty : &shelf->open;
}

static struct ph_list *list_by_age(struct ph_arena *arena, enum ph_span_state state) {
    return state == PH_SPAN_EMPTY     ? &arena->empties
           : state == PH_SPAN_SUSPECT ? &arena->suspects
                                      : NULL;
}

PH_INLINE void relink(const struct ph_space *space, ph_slot first, enum ph_chain chain,
                      struct ph_list *from, struct ph_list *to) {
    if (from)
        ph_list_remove(space, from, chain, first);
    if (to)
        ph_list_append(space, to, chain, first);
}

void ph_shelf_move(struct ph_arena *arena, struct ph_record *span, enum ph_span_state state) {
    const enum ph_span_state old = span->state;
    span->state = (uint8_t)state;

    struct ph_shelf *shelf = &arena->shelves[span->size_class];
    if (list_by_size(arena, shelf, old) != list_by_size(arena, shelf, state))
        relink(arena->space, span->first, PH_BY_SIZE, list_by_size(arena, shelf, old),
               list_by_size(arena, shelf, state));

    struct ph_list *was_idle = list_by_age(arena, old);
    struct ph_list *is_idle = list_by_age(arena, state);
    relink(arena->space, span->first, PH_BY_AGE, was_idle, is_idle);

    const size_t bytes = ph_span_bytes(span);
    arena->empty_bytes += (state == PH_SPAN_EMPTY ? bytes : 0) - (old == PH_SPAN_EMPTY ? bytes : 0);
    if (!was_idle != !is_idle)
        ph_shelf_add_idle(arena, is_idle ? bytes : -bytes);
}

void ph_shelf_adopt(struct ph_arena *arena, struct ph_record *span) {
    atomic_store(&span->owner, arena);
    arena->shelves[span->size_class].spans++;
    if (arena->is_region)
        ph_list_append(arena->space, &arena->full, PH_BY_SIZE, span->first);
    ph_shelf_move(arena, span, PH_SPAN_OPEN);
}

void ph_shelf_disown(struct ph_arena *arena, struct ph_record *span) {
    ph_shelf_move(arena, span, PH_SPAN_FULL);
    if (arena->is_region)
        ph_list_remove(arena->space, &arena->full, PH_BY_SIZE, span->first);
    arena->shelves[span->size_class].spans--;
}

void ph_shelf_give_empties(struct ph_arena *arena, size_t keep) {
    while (arena->empty_bytes > keep) {
        struct ph_record *span = ph_record(arena->space, arena->empties.first);
        ph_shelf_disown(arena, span);
        atomic_store(&span->owner, NULL);
        ph_run_give(arena->space, span->first, ph_span_tag(arena, span->size_class), 0,
                    PH_TAG_RESIDENT);
    }
}

/* Its pages can be worth releasing only if they would be with all its free blocks together. */
static bool is_suspect(const struct ph_record *span) {
    const size_t blocks = ph_span_class(span)->span_blocks;
    return ph_worth_releasing(blocks - span->used, blocks);
}

static void set_next_review(struct ph_record *span) {
    span->review_at = (uint16_t)(span->used * 3 / 4);
}

void ph_shelf_note_taken(struct ph_arena *arena, struct ph_record *span, size_t bytes) {
    struct ph_space *space = arena->space;
    ph_shelf_add(&space->small_bytes, &arena->unpublished_small, bytes);
    if (span->state != PH_SPAN_OPEN)
        ph_shelf_add(&space->reused_bytes, &arena->unpublished_reused, bytes);

    set_next_review(span);
    enum ph_span_state state = PH_SPAN_OPEN;
    if (span->used == ph_span_class(span)->span_blocks)
        state = PH_SPAN_FULL;
    else if (span->state != PH_SPAN_OPEN && is_suspect(span))
        state = PH_SPAN_SUSPECT;
    if (state != span->state)
        ph_shelf_move(arena, span, state);
}

void ph_shelf_review(struct ph_arena *arena, struct ph_record *span) {
    set_next_review(span);
    if (span->used == 0) {
        ph_shelf_move(arena, span, PH_SPAN_EMPTY);
        ph_shelf_give_empties(arena, MOST_EMPTY_BYTES);
        return;
    }
    const enum ph_span_state state = is_suspect(span) ? PH_SPAN_SUSPECT : PH_SPAN_OPEN;
    if (state != span->state)
        ph_shelf_move(arena, span, state);
}
