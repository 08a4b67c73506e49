#include "lib/heap/shelf.h"

#include "lib/base/options.h"
#include "lib/heap/list.h"
#include "policies/allowance.h"

/* So many more than its allowance stay with an arena until the heap would otherwise grow. */
#define MOST_EMPTY_BYTES (4 * PH_MIB)

/* Looking at only the newest spare runs keeps a search constant. */
enum { LOOKS_AT_SPARES = 16 };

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
    const size_t untold = idle - ph_load(&arena->published_idle);
    if ((ptrdiff_t)untold > (ptrdiff_t)PH_SHELF_TOLERANCE || ph_shelf_is_news(arena, untold))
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

    const size_t bytes = span->size_class ? ph_span_bytes(span)
                                          : ph_slot_bytes(ph_run_length(arena->space, span->first));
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

static void give(struct ph_arena *arena, ph_slot first) {
    struct ph_record *run = ph_record(arena->space, first);
    if (run->size_class) {
        ph_shelf_disown(arena, run);
        atomic_store(&run->owner, NULL);
    } else {
        ph_shelf_move(arena, run, PH_SPAN_FULL);
    }
    ph_run_give(arena->space, first, ph_tag(arena->space, first), 0, PH_TAG_RESIDENT);
}

void ph_shelf_give_empties(struct ph_arena *arena, size_t keep) {
    while (arena->empty_bytes > keep)
        give(arena, arena->empties.first);
}

static void give_surplus(struct ph_arena *arena) {
    ph_shelf_give_empties(arena, MOST_EMPTY_BYTES + ph_load(&arena->allowance));
}

/* Past what any cushion could hold, more reuse says nothing, and need not be written anywhere. */
static void note_reuse(struct ph_arena *arena, size_t bytes) {
    struct ph_space *space = arena->space;
    if (ph_shelf_is_news(arena, arena->unpublished_reused + bytes) &&
        ph_load_total(&space->reused_bytes) >=
            ph_cushion_bound(ph_used_bytes(space), ph_options.retain))
        return;
    ph_shelf_add(arena, &space->reused_bytes, &arena->unpublished_reused, bytes);
}

bool ph_shelf_keep_spare(struct ph_arena *arena, ph_slot first) {
    if (ph_slot_bytes(ph_run_length(arena->space, first)) > ph_load(&arena->allowance))
        return false;
    struct ph_record *run = ph_record(arena->space, first);
    run->first = first;
    run->size_class = 0;
    ph_shelf_move(arena, run, PH_SPAN_EMPTY);
    ph_note_change(arena->space, run, first);
    give_surplus(arena);
    return true;
}

static ph_slot older_spare(const struct ph_space *space, ph_slot spare) {
    return ph_link(space, spare, PH_BY_SIZE)->previous;
}

ph_slot ph_shelf_take_spare(struct ph_arena *arena, struct ph_shape shape) {
    struct ph_space *space = arena->space;
    ph_slot spare = arena->shelves[0].empty.last;
    for (int looks = 0; spare && looks < LOOKS_AT_SPARES; looks++) {
        if (ph_allowance_fits(ph_run_length(space, spare), shape.length) &&
            ph_shape_start(space, shape, spare) == spare) {
            ph_shelf_move(arena, ph_record(space, spare), PH_SPAN_FULL);
            ph_note_change(space, ph_record(space, spare), spare);
            note_reuse(arena, ph_slot_bytes(shape.length));
            return spare;
        }
        spare = older_spare(space, spare);
    }
    return 0;
}

void ph_shelf_give_spares_within(struct ph_arena *arena, ph_slot from, ph_slot to) {
    ph_slot older = arena->shelves[0].empty.last;
    for (int looks = 0; older && looks < LOOKS_AT_SPARES; looks++) {
        const ph_slot spare = older;
        older = older_spare(arena->space, spare);
        if (spare >= from && spare < to)
            give(arena, spare);
    }
}

void ph_shelf_set_allowance(struct ph_arena *arena, size_t allowance) {
    struct ph_space *space = arena->space;
    const size_t before = ph_load(&arena->allowance);
    if (allowance == before)
        return;
    ph_add(&space->allowances, allowance - before);
    atomic_store_explicit(&arena->allowance, allowance, memory_order_relaxed);
    /* The tolerances may have shrunk. */
    ph_shelf_add_idle(arena, 0);
    ph_shelf_add(arena, &space->small_bytes, &arena->unpublished_small, 0);
    ph_shelf_add(arena, &space->reused_bytes, &arena->unpublished_reused, 0);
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
    ph_shelf_add(arena, &space->small_bytes, &arena->unpublished_small, bytes);
    if (span->state != PH_SPAN_OPEN)
        note_reuse(arena, bytes);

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
        give_surplus(arena);
        return;
    }
    const enum ph_span_state state = is_suspect(span) ? PH_SPAN_SUSPECT : PH_SPAN_OPEN;
    if (state != span->state)
        ph_shelf_move(arena, span, state);
}
