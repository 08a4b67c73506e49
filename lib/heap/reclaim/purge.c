#include "lib/heap/reclaim/purge.h"

#include "lib/base/options.h"
#include "lib/heap/inspect/walk.h"
#include "lib/heap/space/hooks.h"
#include "lib/heap/space/mapping.h"
#include "lib/heap/span/arena.h"
#include "lib/heap/span/remote_free.h"
#include "lib/heap/span/span_lists.h"
#include "lib/os/core/clock.h"

/* Makes reading the clock a negligible share of freeing. */
enum { EFFORT_BETWEEN_UPDATES = 16384 };

_Static_assert(PH_OPTION_UNSET == PH_RETAIN_AUTOMATIC, "an unset PHALLOC_RETAIN is passed on");

/* Less what is set aside for it. It is overstated: a suspect span counts in full. */
static size_t idle_in_arenas(const struct ph_space *space) {
    return ph_excess(ph_load_total(&space->idle_bytes), ph_retain_for_spans(ph_options.retain));
}

/* Empty memory that may have pages. */
static size_t idle_bytes(struct ph_space *space) {
    return ph_resident_extent_bytes(space) + idle_in_arenas(space);
}

/* What has been added to a total since the last call. */
static size_t drain(_Atomic size_t *total) {
    const size_t value = ph_load_total(total);
    ph_add(total, -value);
    return value;
}

static size_t cushion_size(const struct ph_space *space) {
    const struct ph_retain_demand demand = {ph_load(&space->reuse_demand),
                                            ph_load(&space->refault_demand)};
    const size_t live = ph_used_bytes(space);
    size_t size = ph_retain_budget(demand, live, ph_options.retain);
    if (ph_hooks.headroom && !space->number)
        size = ph_max(size, ph_retain_for_headroom(ph_hooks.headroom(live), ph_options.retain));
    /* Under a limit, free extents may only fill the room that taken slices leave. */
    const size_t room = ph_excess(ph_options.limit, ph_slice_bytes(ph_load(&space->taken_slices)));
    return room < size ? ph_min(size, room + idle_in_arenas(space)) : size;
}

size_t ph_purge_update_budget(struct ph_space *space) {
    const struct ph_retain_demand since = {drain(&space->reused_bytes),
                                           drain(&space->refaulted_bytes)};
    ph_retain_update(&space->cushion, ph_now(), since, ph_used_bytes(space), ph_options.retain);
    atomic_store_explicit(&space->reuse_demand, space->cushion.demand.reused, memory_order_relaxed);
    atomic_store_explicit(&space->refault_demand, space->cushion.demand.refaulted,
                          memory_order_relaxed);
    atomic_store_explicit(&space->aged_at, space->cushion.aged_at, memory_order_relaxed);
    return cushion_size(space);
}

static void note_release(struct ph_space *space, size_t bytes) {
    space->released_bytes += bytes;
    ph_retain_note_release(&space->cushion, bytes);
}

static bool release_extent(struct ph_space *space, size_t bytes) {
    const size_t released = ph_mapping_release_oldest(space, bytes);
    space->releases += released != 0;
    note_release(space, released);
    return released;
}

static void examine_suspects(struct ph_arena *arena, size_t bytes) {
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

/* Round all arenas for ever; NULL starts it. */
static struct ph_arena *next_to_purge(const struct ph_space *space) {
    struct ph_arena *next =
        space->next_to_purge ? ph_next_of_all_arenas(space, space->next_to_purge) : NULL;
    return next ? next : ph_first_arena(space);
}

/* Takes about `bytes` off the idle count of the next arena that has any and is not busy. */
static bool reclaim_from_an_arena(struct ph_space *space, size_t bytes) {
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
        examine_suspects(arena, ph_excess(ph_load(&arena->idle_bytes), goal));
        const size_t still_over = ph_excess(ph_load(&arena->idle_bytes), goal);
        ph_arena_free_empty_runs(arena, ph_excess(arena->empty_bytes, still_over));
        ph_arena_publish_idle(arena);
        ph_unlock(&arena->lock);
        if (ph_load(&arena->published_idle) < before)
            return true;
    } while (next_to_purge(space) != start);
    return false;
}

/* Extents and arenas share the cushion; whichever has more of it gives way. */
static void purge(struct ph_space *space, size_t goal) {
    for (size_t idle; (idle = idle_bytes(space)) > goal;) {
        const size_t excess = idle - goal;
        if (2 * ph_resident_extent_bytes(space) < idle && reclaim_from_an_arena(space, excess))
            continue;
        if (!release_extent(space, excess))
            return;
    }
}

static bool is_cushion_stale(const struct ph_space *space) {
    return ph_now() - atomic_load_explicit(&space->aged_at, memory_order_relaxed) >=
           PH_RETAIN_DECAY_STEP;
}

static bool is_due(struct ph_space *space, size_t effort) {
    static PH_THREAD_LOCAL size_t effort_since_update;

    const size_t idle = idle_bytes(space);
    const bool within_base = idle <= ph_min(PH_RETAIN_BASE, ph_options.retain / 2);
    if (PH_LIKELY(within_base && ph_options.limit == PH_OPTION_UNSET))
        return false;
    effort_since_update += effort;
    const bool is_within = idle <= cushion_size(space);
    if (is_within && effort_since_update < EFFORT_BETWEEN_UPDATES)
        return false;
    effort_since_update = 0;
    return !is_within || is_cushion_stale(space);
}

/*
 * A request is made before the lock is tried, and every holder looks for one after unlocking. Both
 * steps write the flag, so they are ordered: either the holder sees the request, or the requester
 * sees the lock free. A thread that finds it taken can therefore leave its request to the holder.
 */
static bool take_request(struct ph_space *space) {
    if (!atomic_fetch_or(&space->purge_is_requested, 0) || !ph_try_lock(&space->purge_lock))
        return false;
    atomic_exchange(&space->purge_is_requested, 0);
    return true;
}

void ph_purge_if_requested(struct ph_space *space) {
    while (take_request(space)) {
        if (is_cushion_stale(space))
            ph_arena_decay_allowances(space);
        const size_t cushion = ph_purge_update_budget(space);
        if (idle_bytes(space) > cushion)
            purge(space, ph_retain_purge_goal(cushion));
        ph_unlock(&space->purge_lock);
    }
}

void ph_purge_if_due(struct ph_space *space, size_t effort) {
    ph_note_slow_path();
    if (!is_due(space, effort))
        return;
    atomic_exchange(&space->purge_is_requested, 1);
    ph_purge_if_requested(space);
}

size_t ph_purge_all(struct ph_space *space, size_t keep) {
    const size_t before = space->released_bytes;
    ph_remote_drain_all(space);
    for (struct ph_arena *arena = ph_first_arena(space); arena;
         arena = ph_next_of_all_arenas(space, arena)) {
        ph_arena_set_allowance(arena, 0);
        ph_arena_free_empty_runs(arena, 0);
        examine_suspects(arena, SIZE_MAX);
        ph_arena_publish_idle(arena);
    }
    for (struct ph_run run = {0}; ph_walk_next_run(space, &run);) {
        if (!ph_is_span(run.tag))
            continue;
        struct ph_run_info *span = ph_run_info(space, run.first);
        note_release(space, ph_span_release_pages(space, span, ph_span_empty_pages(space, span)));
    }
    purge(space, keep);
    return space->released_bytes - before;
}
