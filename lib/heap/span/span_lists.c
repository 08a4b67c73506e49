#include "lib/heap/span/span_lists.h"

#include "lib/base/options.h"
#include "lib/heap/space/list.h"
#include "lib/heap/space/mapping.h"
#include "lib/heap/span/walk.h"
#include "policies/heap/allowance.h"

/* Empty runs that an arena keeps beyond its allowance, until the heap would otherwise grow. */
#define MAX_EMPTY_BYTES (4 * PH_MIB)

/* Looking at only the newest cached runs keeps a search constant. */
enum { CACHED_RUNS_TO_TRY = 16 };

void ph_arena_publish_idle(struct ph_arena *arena) {
    const size_t idle = ph_load(&arena->idle_bytes);
    const size_t published =
        atomic_exchange_explicit(&arena->published_idle, idle, memory_order_relaxed);
    if (idle != published)
        ph_add(&arena->space->idle_bytes, idle - published);
}

void ph_arena_add_idle(struct ph_arena *arena, size_t change) {
    const size_t idle =
        atomic_fetch_add_explicit(&arena->idle_bytes, change, memory_order_relaxed) + change;
    const size_t unpublished = idle - ph_load(&arena->published_idle);
    if ((ptrdiff_t)unpublished > (ptrdiff_t)PH_MAX_UNPUBLISHED_IDLE ||
        ph_arena_should_publish(arena, unpublished))
        ph_arena_publish_idle(arena);
}

void ph_arena_publish_all(struct ph_arena *arena) {
    ph_assert_held(&arena->lock);
    ph_arena_publish_idle(arena);
    if (arena->unpublished_small)
        ph_add(&arena->space->small_bytes, arena->unpublished_small);
    arena->unpublished_small = 0;
}

static struct ph_list *list_by_size(struct ph_arena *arena, struct ph_class_spans *spans,
                                    enum ph_span_state state) {
    if (state == PH_RUN_UNAVAILABLE)
        return arena->role.lists_full_spans ? &arena->full : NULL;
    return state == PH_SPAN_EMPTY ? &spans->empty : &spans->partial;
}

static struct ph_list *list_by_age(struct ph_arena *arena, enum ph_span_state state) {
    return state == PH_SPAN_EMPTY    ? &arena->empty_runs
           : state == PH_SPAN_SPARSE ? &arena->sparse_spans
                                     : NULL;
}

PH_INLINE void relink(const struct ph_space *space, ph_slice first, enum ph_list_order order,
                      struct ph_list *from, struct ph_list *to) {
    if (from)
        ph_list_remove(space, from, order, first);
    if (to)
        ph_list_append(space, to, order, first);
}

void ph_span_set_state(struct ph_arena *arena, struct ph_run_info *span, enum ph_span_state state) {
    PH_ASSERT(span->owner == arena && (state != PH_SPAN_EMPTY || !span->used));
    const enum ph_span_state old = span->state;
    span->state = (uint8_t)state;

    struct ph_class_spans *spans = &arena->by_class[span->size_class];
    if (list_by_size(arena, spans, old) != list_by_size(arena, spans, state))
        relink(arena->space, span->first, PH_BY_SIZE, list_by_size(arena, spans, old),
               list_by_size(arena, spans, state));

    struct ph_list *was_idle = list_by_age(arena, old);
    struct ph_list *is_idle = list_by_age(arena, state);
    relink(arena->space, span->first, PH_BY_AGE, was_idle, is_idle);

    const size_t bytes = ph_span_bytes(span);
    arena->empty_bytes += (state == PH_SPAN_EMPTY ? bytes : 0) - (old == PH_SPAN_EMPTY ? bytes : 0);
    if (!was_idle != !is_idle)
        ph_arena_add_idle(arena, is_idle ? bytes : -bytes);
}

void ph_span_adopt(struct ph_arena *arena, struct ph_run_info *span) {
    PH_ASSERT(span->state == PH_RUN_UNAVAILABLE && span->kind == arena->kind);
    atomic_store(&span->owner, arena);
    arena->by_class[span->size_class].spans++;
    if (arena->role.lists_full_spans)
        ph_list_append(arena->space, &arena->full, PH_BY_SIZE, span->first);
    ph_span_set_state(arena, span, PH_SPAN_PARTIAL);
}

void ph_span_disown(struct ph_arena *arena, struct ph_run_info *span) {
    ph_assert_held(&arena->lock);
    ph_span_set_state(arena, span, PH_RUN_UNAVAILABLE);
    if (arena->role.lists_full_spans)
        ph_list_remove(arena->space, &arena->full, PH_BY_SIZE, span->first);
    arena->by_class[span->size_class].spans--;
}

/* Lists a large run as cached, or takes it off the lists again. */
PH_INLINE void set_cached(struct ph_arena *arena, ph_slice first, bool cached) {
    const struct ph_space *space = arena->space;
    const size_t bytes = ph_slice_bytes(ph_run_length(space, first));
    (cached ? ph_list_append : ph_list_remove)(space, &arena->cached_runs, PH_BY_SIZE, first);
    (cached ? ph_list_append : ph_list_remove)(space, &arena->empty_runs, PH_BY_AGE, first);
    ph_run_info(space, first)->state = cached ? PH_SPAN_EMPTY : PH_RUN_UNAVAILABLE;
    ph_note_change(space, ph_run_info(space, first), first);
    arena->empty_bytes += cached ? bytes : -bytes;
    arena->cached_run_bytes += cached ? bytes : -bytes;
    ph_arena_add_idle(arena, cached ? bytes : -bytes);
}

/* Gives an empty span that maps merged pages new ones. Returns the pool that it belongs in. */
static PH_COLD size_t unmerge(struct ph_space *space, struct ph_run_info *span) {
    ph_span_set_merged(space, span, span->merged_quarters, false);
    return ph_mapping_replace(ph_slice_address(space, span->first), ph_span_bytes(span))
               ? PH_TAG_RELEASED
               : PH_TAG_UNMAPPED;
}

static void free_empty_run(struct ph_arena *arena, ph_slice first) {
    struct ph_run_info *run = ph_run_info(arena->space, first);
    PH_ASSERT(run->state == PH_SPAN_EMPTY);
    const size_t tag = ph_tag(arena->space, first);
    if (tag == PH_TAG_LARGE) {
        set_cached(arena, first, false);
    } else {
        ph_span_disown(arena, run);
        atomic_store(&run->owner, NULL);
    }
    ph_run_free(arena->space, first, tag, 0,
                run->merged_quarters ? unmerge(arena->space, run) : PH_TAG_RESIDENT);
}

void ph_arena_free_empty_runs(struct ph_arena *arena, size_t keep) {
    ph_assert_held(&arena->lock);
    while (arena->empty_bytes > keep)
        free_empty_run(arena, arena->empty_runs.first);
}

static void free_surplus(struct ph_arena *arena) {
    ph_arena_free_empty_runs(arena, MAX_EMPTY_BYTES + ph_load(&arena->allowance));
}

/* Reuse beyond the most memory that could be retained changes no decision, so it is not counted. */
static void note_reuse(struct ph_arena *arena, size_t bytes) {
    struct ph_space *space = arena->space;
    if (ph_arena_should_publish(arena, arena->unpublished_reused + bytes) &&
        ph_load_total(&space->reused_bytes) >=
            ph_retain_bound(ph_used_bytes(space), PH_RETAIN_AUTOMATIC))
        return;
    ph_arena_add_to_total(arena, &space->reused_bytes, &arena->unpublished_reused, bytes);
}

bool ph_cached_run_add(struct ph_arena *arena, ph_slice first) {
    const struct ph_run_info *run = ph_run_info(arena->space, first);
    if (run->kind != PH_KIND_MANUAL || run->allows_huge_pages ||
        ph_slice_bytes(ph_run_length(arena->space, first)) > ph_load(&arena->allowance))
        return false;
    set_cached(arena, first, true);
    free_surplus(arena);
    return true;
}

ph_slice ph_cached_run_take(struct ph_arena *arena, struct ph_shape shape) {
    ph_assert_held(&arena->lock);
    struct ph_space *space = arena->space;
    ph_slice run = arena->cached_runs.last;
    for (int tries = 0; run && tries < CACHED_RUNS_TO_TRY; tries++) {
        if (ph_cached_run_fits(ph_run_length(space, run), shape.length) &&
            ph_shape_start(space, shape, run) == run) {
            set_cached(arena, run, false);
            note_reuse(arena, ph_slice_bytes(shape.length));
            return run;
        }
        run = ph_link(space, run, PH_BY_SIZE)->previous;
    }
    return 0;
}

void ph_cached_runs_free_within(struct ph_arena *arena, ph_slice from, ph_slice to) {
    ph_slice older = arena->cached_runs.last;
    for (int tries = 0; older && tries < CACHED_RUNS_TO_TRY; tries++) {
        const ph_slice run = older;
        older = ph_link(arena->space, run, PH_BY_SIZE)->previous;
        if (run >= from && run < to)
            free_empty_run(arena, run);
    }
}

void ph_arena_set_allowance(struct ph_arena *arena, size_t allowance) {
    ph_assert_held(&arena->lock);
    struct ph_space *space = arena->space;
    const size_t before = ph_load(&arena->allowance);
    if (allowance == before)
        return;
    ph_add(&space->allowances, allowance - before);
    atomic_store_explicit(&arena->allowance, allowance, memory_order_relaxed);
    /* A smaller allowance may make unpublished changes due. */
    ph_arena_add_idle(arena, 0);
    ph_arena_add_to_total(arena, &space->small_bytes, &arena->unpublished_small, 0);
    ph_arena_add_to_total(arena, &space->reused_bytes, &arena->unpublished_reused, 0);
}

/* Whether the span would have pages worth releasing if its free blocks all lay together. */
static bool is_sparse(const struct ph_run_info *span) {
    const size_t blocks = ph_span_class(span)->span_blocks;
    return ph_worth_releasing(blocks - span->used, blocks);
}

static void set_next_review(const struct ph_space *space, struct ph_run_info *span) {
    const bool awaits_one =
        span->used == ph_span_class(span)->span_blocks && ph_load(&space->ran_out_at);
    span->review_at = (uint16_t)(awaits_one ? span->used - 1 : span->used * 3 / 4);
}

void ph_span_note_taken(struct ph_arena *arena, struct ph_run_info *span, size_t bytes) {
    struct ph_space *space = arena->space;
    ph_arena_add_to_total(arena, &space->small_bytes, &arena->unpublished_small, bytes);
    if (span->state != PH_SPAN_PARTIAL)
        note_reuse(arena, bytes);

    set_next_review(space, span);
    enum ph_span_state state = PH_SPAN_PARTIAL;
    if (span->used == ph_span_class(span)->span_blocks)
        state = PH_RUN_UNAVAILABLE;
    else if (span->state != PH_SPAN_PARTIAL && is_sparse(span))
        state = PH_SPAN_SPARSE;
    if (state != span->state)
        ph_span_set_state(arena, span, state);
}

void ph_span_review_state(struct ph_arena *arena, struct ph_run_info *span) {
    set_next_review(arena->space, span);
    if (span->used == 0) {
        ph_span_set_state(arena, span, PH_SPAN_EMPTY);
        free_surplus(arena);
        return;
    }
    const enum ph_span_state state = is_sparse(span) ? PH_SPAN_SPARSE : PH_SPAN_PARTIAL;
    if (state != span->state)
        ph_span_set_state(arena, span, state);
}

void ph_span_offer_every_block(struct ph_space *space) {
    ph_assert_held(&space->lock);
    if (ph_load(&space->ran_out_at))
        return;
    atomic_store_explicit(&space->ran_out_at, ph_load(&space->taken_slices), memory_order_relaxed);
    for (struct ph_run run = {0}; ph_walk_next_run(space, &run);) {
        struct ph_run_info *span = ph_run_info(space, run.first);
        if (!ph_is_span(run.tag) || span->state != PH_RUN_UNAVAILABLE)
            continue;
        if (span->used < ph_span_class(span)->span_blocks)
            ph_span_review_state(span->owner, span);
        else
            set_next_review(space, span);
    }
}
