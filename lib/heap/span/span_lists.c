#include "lib/heap/span/span_lists.h"

#include "lib/base/options.h"
#include "lib/heap/space/list.h"
#include "policies/heap/allowance.h"

/* So many more than its allowance stay with an arena until the heap would otherwise grow. */
#define MAX_EMPTY_BYTES (4 * PH_MIB)

/* Looking at only the newest spare runs keeps a search constant. */
enum { LOOKS_AT_SPARES = 16 };

void ph_arena_publish_idle(struct ph_arena *arena) {
    const size_t idle = ph_load(&arena->idle_bytes);
    const size_t told =
        atomic_exchange_explicit(&arena->published_idle, idle, memory_order_relaxed);
    if (idle != told)
        ph_add(&arena->space->idle_bytes, idle - told);
}

void ph_arena_add_idle(struct ph_arena *arena, size_t change) {
    const size_t idle =
        atomic_fetch_add_explicit(&arena->idle_bytes, change, memory_order_relaxed) + change;
    const size_t untold = idle - ph_load(&arena->published_idle);
    if ((ptrdiff_t)untold > (ptrdiff_t)PH_PUBLISH_THRESHOLD ||
        ph_arena_should_publish(arena, untold))
        ph_arena_publish_idle(arena);
}

static struct ph_list *list_by_size(struct ph_arena *arena, struct ph_class_spans *shelf,
                                    enum ph_span_state state) {
    if (state == PH_SPAN_FULL)
        return arena->is_region ? &arena->full : NULL;
    return state == PH_SPAN_EMPTY ? &shelf->empty : &shelf->open;
}

static struct ph_list *list_by_age(struct ph_arena *arena, enum ph_span_state state) {
    return state == PH_SPAN_EMPTY    ? &arena->empty_runs
           : state == PH_SPAN_SPARSE ? &arena->sparse_spans
                                     : NULL;
}

PH_INLINE void relink(const struct ph_space *space, ph_slice first, enum ph_list_order chain,
                      struct ph_list *from, struct ph_list *to) {
    if (from)
        ph_list_remove(space, from, chain, first);
    if (to)
        ph_list_append(space, to, chain, first);
}

void ph_span_set_state(struct ph_arena *arena, struct ph_run_info *span, enum ph_span_state state) {
    const enum ph_span_state old = span->state;
    span->state = (uint8_t)state;

    struct ph_class_spans *shelf = &arena->by_class[span->size_class];
    if (list_by_size(arena, shelf, old) != list_by_size(arena, shelf, state))
        relink(arena->space, span->first, PH_BY_SIZE, list_by_size(arena, shelf, old),
               list_by_size(arena, shelf, state));

    struct ph_list *was_idle = list_by_age(arena, old);
    struct ph_list *is_idle = list_by_age(arena, state);
    relink(arena->space, span->first, PH_BY_AGE, was_idle, is_idle);

    const size_t bytes = span->size_class
                             ? ph_span_bytes(span)
                             : ph_slice_bytes(ph_run_length(arena->space, span->first));
    arena->empty_bytes += (state == PH_SPAN_EMPTY ? bytes : 0) - (old == PH_SPAN_EMPTY ? bytes : 0);
    if (!was_idle != !is_idle)
        ph_arena_add_idle(arena, is_idle ? bytes : -bytes);
}

void ph_span_adopt(struct ph_arena *arena, struct ph_run_info *span) {
    atomic_store(&span->owner, arena);
    arena->by_class[span->size_class].spans++;
    if (arena->is_region)
        ph_list_append(arena->space, &arena->full, PH_BY_SIZE, span->first);
    ph_span_set_state(arena, span, PH_SPAN_PARTIAL);
}

void ph_span_disown(struct ph_arena *arena, struct ph_run_info *span) {
    ph_span_set_state(arena, span, PH_SPAN_FULL);
    if (arena->is_region)
        ph_list_remove(arena->space, &arena->full, PH_BY_SIZE, span->first);
    arena->by_class[span->size_class].spans--;
}

static void give(struct ph_arena *arena, ph_slice first) {
    struct ph_run_info *run = ph_run_info(arena->space, first);
    if (run->size_class) {
        ph_span_disown(arena, run);
        atomic_store(&run->owner, NULL);
    } else {
        ph_span_set_state(arena, run, PH_SPAN_FULL);
    }
    ph_run_free(arena->space, first, ph_tag(arena->space, first), 0, PH_TAG_RESIDENT);
}

void ph_arena_free_empty_runs(struct ph_arena *arena, size_t keep) {
    while (arena->empty_bytes > keep)
        give(arena, arena->empty_runs.first);
}

static void give_surplus(struct ph_arena *arena) {
    ph_arena_free_empty_runs(arena, MAX_EMPTY_BYTES + ph_load(&arena->allowance));
}

/* Past what any cushion could hold, more reuse says nothing, and need not be written anywhere. */
static void note_reuse(struct ph_arena *arena, size_t bytes) {
    struct ph_space *space = arena->space;
    if (ph_arena_should_publish(arena, arena->unpublished_reused + bytes) &&
        ph_load_total(&space->reused_bytes) >=
            ph_retain_bound(ph_used_bytes(space), ph_options.retain))
        return;
    ph_arena_add_to_total(arena, &space->reused_bytes, &arena->unpublished_reused, bytes);
}

bool ph_cached_run_add(struct ph_arena *arena, ph_slice first) {
    if (ph_slice_bytes(ph_run_length(arena->space, first)) > ph_load(&arena->allowance))
        return false;
    struct ph_run_info *run = ph_run_info(arena->space, first);
    run->first = first;
    run->size_class = 0;
    ph_span_set_state(arena, run, PH_SPAN_EMPTY);
    ph_note_change(arena->space, run, first);
    give_surplus(arena);
    return true;
}

static ph_slice older_spare(const struct ph_space *space, ph_slice spare) {
    return ph_link(space, spare, PH_BY_SIZE)->previous;
}

ph_slice ph_cached_run_take(struct ph_arena *arena, struct ph_shape shape) {
    struct ph_space *space = arena->space;
    ph_slice spare = arena->by_class[0].empty.last;
    for (int looks = 0; spare && looks < LOOKS_AT_SPARES; looks++) {
        if (ph_cached_run_fits(ph_run_length(space, spare), shape.length) &&
            ph_shape_start(space, shape, spare) == spare) {
            ph_span_set_state(arena, ph_run_info(space, spare), PH_SPAN_FULL);
            ph_note_change(space, ph_run_info(space, spare), spare);
            note_reuse(arena, ph_slice_bytes(shape.length));
            return spare;
        }
        spare = older_spare(space, spare);
    }
    return 0;
}

void ph_cached_runs_free_within(struct ph_arena *arena, ph_slice from, ph_slice to) {
    ph_slice older = arena->by_class[0].empty.last;
    for (int looks = 0; older && looks < LOOKS_AT_SPARES; looks++) {
        const ph_slice spare = older;
        older = older_spare(arena->space, spare);
        if (spare >= from && spare < to)
            give(arena, spare);
    }
}

void ph_arena_set_allowance(struct ph_arena *arena, size_t allowance) {
    struct ph_space *space = arena->space;
    const size_t before = ph_load(&arena->allowance);
    if (allowance == before)
        return;
    ph_add(&space->allowances, allowance - before);
    atomic_store_explicit(&arena->allowance, allowance, memory_order_relaxed);
    /* The tolerances may have shrunk. */
    ph_arena_add_idle(arena, 0);
    ph_arena_add_to_total(arena, &space->small_bytes, &arena->unpublished_small, 0);
    ph_arena_add_to_total(arena, &space->reused_bytes, &arena->unpublished_reused, 0);
}

/* Its pages can be worth releasing only if they would be with all its free blocks together. */
static bool is_suspect(const struct ph_run_info *span) {
    const size_t blocks = ph_span_class(span)->span_blocks;
    return ph_worth_releasing(blocks - span->used, blocks);
}

static void set_next_review(struct ph_run_info *span) {
    span->review_at = (uint16_t)(span->used * 3 / 4);
}

void ph_span_note_taken(struct ph_arena *arena, struct ph_run_info *span, size_t bytes) {
    struct ph_space *space = arena->space;
    ph_arena_add_to_total(arena, &space->small_bytes, &arena->unpublished_small, bytes);
    if (span->state != PH_SPAN_PARTIAL)
        note_reuse(arena, bytes);

    set_next_review(span);
    enum ph_span_state state = PH_SPAN_PARTIAL;
    if (span->used == ph_span_class(span)->span_blocks)
        state = PH_SPAN_FULL;
    else if (span->state != PH_SPAN_PARTIAL && is_suspect(span))
        state = PH_SPAN_SPARSE;
    if (state != span->state)
        ph_span_set_state(arena, span, state);
}

void ph_span_review_state(struct ph_arena *arena, struct ph_run_info *span) {
    set_next_review(span);
    if (span->used == 0) {
        ph_span_set_state(arena, span, PH_SPAN_EMPTY);
        give_surplus(arena);
        return;
    }
    const enum ph_span_state state = is_suspect(span) ? PH_SPAN_SPARSE : PH_SPAN_PARTIAL;
    if (state != span->state)
        ph_span_set_state(arena, span, state);
}
