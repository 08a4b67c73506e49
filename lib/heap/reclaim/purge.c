#include "lib/heap/reclaim/purge.h"

#include "lib/base/options.h"
#include "lib/heap/space/hooks.h"
#include "lib/heap/space/mapping.h"
#include "lib/heap/span/arena.h"
#include "lib/heap/span/remote_free.h"
#include "lib/heap/span/span_lists.h"
#include "lib/heap/span/walk.h"
#include "lib/os/core/clock.h"

/* Reading the clock once in this many frees adds nothing to their cost. */
enum { EFFORT_BETWEEN_UPDATES = 16384 };

_Static_assert(PH_OPTION_UNSET == PH_RETAIN_AUTOMATIC, "an unset PHALLOC_RETAIN is passed on");

/* Returns the arenas' idle memory beyond what is set aside for it. Sparse spans count in full. */
static size_t idle_in_arenas(const struct ph_space *space) {
    return ph_excess(ph_load_total(&space->idle_bytes), ph_retain_for_spans(ph_options.retain));
}

/* Returns the free memory that may be resident and counts against the budget. */
static size_t idle_bytes(struct ph_space *space) {
    return ph_resident_extent_bytes(space) + idle_in_arenas(space);
}

/* Returns what has been added to a total since the last call. */
static size_t take_total(_Atomic size_t *total) {
    const size_t value = ph_load_total(total);
    ph_add(total, -value);
    return value;
}

/* Returns the budget by the demand at the last update. Needs no lock. */
static size_t budget(const struct ph_space *space) {
    const struct ph_retain_demand demand = {ph_load(&space->reuse_demand),
                                            ph_load(&space->refault_demand)};
    const size_t used = ph_used_bytes(space);
    size_t size = ph_retain_budget(demand, used, ph_options.retain);
    if (ph_hooks.headroom && !ph_is_secondary(space))
        size = ph_max(size, ph_retain_for_headroom(ph_hooks.headroom(used), ph_options.retain));
    /* Under a limit, free extents may only fill the room that taken slices leave. */
    const size_t room = ph_excess(ph_options.limit, ph_slice_bytes(ph_load(&space->taken_slices)));
    return room < size ? ph_min(size, room + idle_in_arenas(space)) : size;
}

size_t ph_purge_update_budget(struct ph_space *space) {
    ph_assert_held(&space->purge_lock);
    struct ph_retain_history *history = &space->retained;
    const struct ph_retain_demand since = {take_total(&space->reused_bytes),
                                           take_total(&space->refaulted_bytes)};
    ph_retain_update(history, ph_now(), since, ph_used_bytes(space), ph_options.retain);
    atomic_store_explicit(&space->reuse_demand, history->demand.reused, memory_order_relaxed);
    atomic_store_explicit(&space->refault_demand, history->demand.refaulted, memory_order_relaxed);
    atomic_store_explicit(&space->decayed_at, history->decayed_at, memory_order_relaxed);
    return budget(space);
}

static void note_release(struct ph_space *space, size_t bytes) {
    space->released_bytes += bytes;
    space->retained.released += bytes;
}

/* Takes `bytes` of the oldest sparse spans off the idle count, releasing pages where that pays. */
static void purge_sparse_spans(struct ph_arena *arena, size_t bytes) {
    ph_assert_held(&arena->lock);
    struct ph_space *space = arena->space;
    for (size_t examined = 0; examined < bytes && arena->sparse_spans.first;) {
        struct ph_run_info *span = ph_run_info(space, arena->sparse_spans.first);
        const uint64_t empty = ph_span_empty_pages(space, span);
        if (ph_worth_releasing(ph_count_bits(empty), ph_count_bits(span->touched_pages)))
            note_release(space, ph_span_release_pages(space, span, empty));
        ph_span_set_state(arena, span, PH_SPAN_PARTIAL);
        examined += ph_span_bytes(span);
    }
}

/* Returns the arena whose turn is next, going round all of them. NULL if there are none. */
static struct ph_arena *next_to_purge(const struct ph_space *space) {
    struct ph_arena *next =
        space->next_to_purge ? ph_next_of_all_arenas(space, space->next_to_purge) : NULL;
    return next ? next : ph_first_arena(space);
}

/*
 * Takes about `bytes` off the idle count of the next arena that has any and is not locked. Its
 * empty runs become resident extents. Returns false if no arena's count fell.
 */
static bool purge_an_arena(struct ph_space *space, size_t bytes) {
    const struct ph_arena *start = next_to_purge(space);
    if (!start)
        return false;
    do {
        struct ph_arena *arena = space->next_to_purge = next_to_purge(space);
        if (!ph_load(&arena->published_idle) || !ph_try_lock(&arena->lock))
            continue;
        const size_t before = ph_load(&arena->published_idle);
        ph_arena_set_allowance(arena, ph_excess(ph_load(&arena->allowance), bytes));
        ph_remote_drain(arena);
        const size_t goal = ph_excess(before, bytes);
        purge_sparse_spans(arena, ph_excess(ph_load(&arena->idle_bytes), goal));
        const size_t still_over = ph_excess(ph_load(&arena->idle_bytes), goal);
        ph_arena_free_empty_runs(arena, ph_excess(arena->empty_bytes, still_over));
        ph_arena_publish_idle(arena);
        ph_unlock(&arena->lock);
        if (ph_load(&arena->published_idle) < before)
            return true;
    } while (next_to_purge(space) != start);
    return false;
}

/* Brings idle memory down to `goal`, taking from the extents or the arenas, whichever have more. */
static void purge(struct ph_space *space, size_t goal) {
    ph_assert_held(&space->purge_lock);
    for (size_t idle; (idle = idle_bytes(space)) > goal;) {
        const size_t excess = idle - goal;
        if (2 * ph_resident_extent_bytes(space) < idle && purge_an_arena(space, excess))
            continue;
        const size_t released = ph_mapping_release_oldest(space, excess);
        if (!released)
            return;
        space->releases++;
        note_release(space, released);
    }
}

static bool is_decay_due(const struct ph_space *space) {
    return ph_now() - atomic_load_explicit(&space->decayed_at, memory_order_relaxed) >=
           PH_RETAIN_DECAY_STEP;
}

/* Returns whether idle memory is over the budget, or might be once the budget has decayed. */
static bool is_due(struct ph_space *space, size_t effort) {
    static PH_THREAD_LOCAL size_t effort_since_update;

    const size_t idle = idle_bytes(space);
    const bool within_base = idle <= ph_min(PH_RETAIN_BASE, ph_options.retain / 2);
    if (PH_LIKELY(within_base && ph_options.limit == PH_OPTION_UNSET))
        return false;
    effort_since_update += effort;
    const bool is_within = idle <= budget(space);
    if (is_within && effort_since_update < EFFORT_BETWEEN_UPDATES)
        return false;
    effort_since_update = 0;
    return !is_within || is_decay_due(space);
}

/*
 * Takes the purge lock if a purge has been requested and the lock is free.
 *
 * A thread that finds the lock taken leaves its request to the holder, and no request is lost. The
 * requester sets the flag before it tries the lock, and every holder checks the flag after it
 * unlocks. Both steps write the flag, so they are ordered: either the holder sees the request, or
 * the requester sees the lock free.
 */
static bool take_request(struct ph_space *space) {
    if (!atomic_fetch_or(&space->purge_is_requested, 0) || !ph_try_lock(&space->purge_lock))
        return false;
    atomic_exchange(&space->purge_is_requested, 0);
    return true;
}

void ph_purge_if_requested(struct ph_space *space) {
    while (take_request(space)) {
        if (is_decay_due(space))
            ph_arena_decay_allowances(space);
        purge(space, ph_purge_update_budget(space));
        ph_unlock(&space->purge_lock);
    }
}

void ph_purge_if_due(struct ph_space *space, size_t effort) {
    void (*const hook)(void) =
        atomic_load_explicit(&ph_hooks.after_slow_path, memory_order_relaxed);
    if (PH_UNLIKELY(hook))
        hook();
    if (!is_due(space, effort))
        return;
    atomic_exchange(&space->purge_is_requested, 1);
    ph_purge_if_requested(space);
}

void ph_purge_idle(struct ph_space *space, size_t keep) {
    ph_assert_held(&space->lock);
    ph_remote_drain_all(space);
    for (struct ph_arena *arena = ph_first_arena(space); arena;
         arena = ph_next_of_all_arenas(space, arena)) {
        ph_arena_set_allowance(arena, 0);
        ph_arena_free_empty_runs(arena, 0);
        purge_sparse_spans(arena, SIZE_MAX);
        ph_arena_publish_idle(arena);
    }
    purge(space, keep);
}

size_t ph_purge_all(struct ph_space *space, size_t keep) {
    const size_t before = space->released_bytes;
    ph_purge_idle(space, keep);
    for (struct ph_run run = {0}; ph_walk_next_run(space, &run);) {
        if (!ph_is_span(run.tag))
            continue;
        struct ph_run_info *span = ph_run_info(space, run.first);
        note_release(space, ph_span_release_pages(space, span, ph_span_empty_pages(space, span)));
    }
    return space->released_bytes - before;
}
