#include "lib/heap/reclaim/purge.h"

#include "lib/base/options.h"
#include "lib/heap/space/hooks.h"
#include "lib/heap/space/mapping.h"
#include "lib/heap/span/arena.h"
#include "lib/heap/span/remote_free.h"
#include "lib/heap/span/span_lists.h"
#include "lib/heap/span/walk.h"
#include "lib/os/process/coarse_clock.h"

/* Reclaim that goes on is felt again well within this time. */
#define TIME_UNDER_PRESSURE (10 * PH_SECOND)

_Static_assert(PH_OPTION_UNSET == PH_RETAIN_AUTOMATIC, "an unset PHALLOC_RETAIN is passed on");

/* Returns what has been added to a total since the last call. */
static size_t take_total(_Atomic size_t *total) {
    const size_t value = ph_load_total(total);
    ph_add(total, -value);
    return value;
}

/* Returns the budget by the demand at the last update. Needs no lock. */
static struct ph_retain_budget current_budget(const struct ph_space *space) {
    const struct ph_retain_demand demand = {ph_load(&space->growth), ph_load(&space->swing),
                                            ph_load(&space->reused), ph_load(&space->turnover),
                                            ph_load(&space->refaulted)};
    const struct ph_retain_situation situation = ph_space_situation(space);
    struct ph_retain_budget budget = ph_retain_budget(demand, situation);
    if (ph_hooks.headroom && !ph_is_secondary(space)) {
        const size_t least =
            ph_retain_for_headroom(ph_hooks.headroom(situation.used_bytes), ph_options.retain);
        budget.total = ph_max(budget.total, least);
        budget.dirty = situation.is_pressed ? budget.dirty : ph_max(budget.dirty, least);
    }
    /* Under a limit, free extents may only fill the room that taken slices leave. */
    const size_t room = ph_excess(ph_options.limit, ph_slice_bytes(ph_load(&space->taken_slices)));
    if (room < budget.total)
        budget.total = ph_min(budget.total, room + situation.idle_in_arenas);
    budget.dirty = ph_min(budget.dirty, budget.total);
    return budget;
}

static bool is_decay_due(const struct ph_space *space, uint64_t now) {
    return now >=
           atomic_load_explicit(&space->decayed_at, memory_order_relaxed) + PH_RETAIN_DECAY_STEP;
}

static void update_history(struct ph_space *space, uint64_t now) {
    struct ph_retain_history *history = &space->retained;
    /* A new history would take the time since the machine started for a silence. */
    history->decayed_at = history->decayed_at ? history->decayed_at : now;
    ph_lock(&space->lock);
    /* The count is below zero while slices that were prefaulted wait to be taken (run.c). */
    const size_t reused = (ptrdiff_t)space->reused_slices > 0 ? space->reused_slices : 0;
    const struct ph_retain_activity activity = {
        .reused_in_arenas = take_total(&space->reused_bytes),
        .reused_in_extents = ph_slice_bytes(reused),
        .refaulted_in_spans = take_total(&space->refaulted_bytes),
        .refaulted_in_extents = ph_slice_bytes(space->refaulted_slices),
        .taken = ph_slice_bytes(ph_load(&space->taken_slices)),
        .peak = ph_load(&space->peak_bytes),
        .greatest_fall = space->greatest_fall,
    };
    ph_retain_update(history, now, activity);
    space->reused_slices -= reused;
    space->refaulted_slices = space->greatest_fall = 0;
    atomic_store_explicit(&space->peak_bytes, history->peak, memory_order_relaxed);
    ph_unlock(&space->lock);
}

/* Pressure changes nothing for a small heap, which is therefore spared the sensor's system calls.
 */
static void sense_pressure(struct ph_space *space, uint64_t now) {
    if (ph_used_bytes(space) > PH_RETAIN_WHILE_BUSY && ph_pressure_was_felt(&space->pressure)) {
        space->shortages++;
        space->pressed_until = now + TIME_UNDER_PRESSURE;
    }
    atomic_store_explicit(&space->is_pressed, now < space->pressed_until, memory_order_relaxed);
}

struct ph_retain_budget ph_purge_update_budget(struct ph_space *space) {
    ph_assert_held(&space->purge_lock);
    const uint64_t now = ph_coarse_now();
    if (is_decay_due(space, now))
        sense_pressure(space, now);
    update_history(space, now);
    const struct ph_retain_history *history = &space->retained;
    atomic_store_explicit(&space->growth, history->demand.growth, memory_order_relaxed);
    atomic_store_explicit(&space->reused, history->demand.reused, memory_order_relaxed);
    atomic_store_explicit(&space->turnover, history->demand.turnover, memory_order_relaxed);
    atomic_store_explicit(&space->swing, history->demand.swing, memory_order_relaxed);
    atomic_store_explicit(&space->refaulted, history->demand.refaulted, memory_order_relaxed);
    atomic_store_explicit(&space->decayed_at, history->decayed_at, memory_order_relaxed);
    return current_budget(space);
}

/* Takes `bytes` of the oldest sparse spans off the idle count, releasing pages where that pays. */
static void purge_sparse_spans(struct ph_arena *arena, size_t bytes) {
    ph_assert_held(&arena->lock);
    struct ph_space *space = arena->space;
    for (size_t examined = 0; examined < bytes && arena->sparse_spans.first;) {
        struct ph_run_info *span = ph_run_info(space, arena->sparse_spans.first);
        const uint64_t empty = ph_span_empty_pages(space, span);
        if (ph_worth_releasing(ph_count_bits(empty), ph_count_bits(span->touched_pages)))
            ph_note_release(space, ph_span_release_pages(space, span, empty));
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

enum arena_memory { EMPTY_RUNS, SPARSE_SPANS };

/* Returns whether it took anything. Empty runs become resident extents. */
static bool purge_arena(struct ph_arena *arena, enum arena_memory what, size_t bytes) {
    const size_t before = ph_load(&arena->published_idle);
    ph_remote_drain(arena);
    const size_t over = ph_excess(ph_load(&arena->idle_bytes), ph_excess(before, bytes));
    if (what == SPARSE_SPANS) {
        purge_sparse_spans(arena, over);
    } else if (arena->empty_bytes) {
        ph_arena_set_allowance(arena, ph_excess(ph_load(&arena->allowance), over));
        ph_arena_free_empty_runs(arena, ph_excess(arena->empty_bytes, over));
    }
    ph_arena_publish_idle(arena);
    return ph_load(&arena->published_idle) < before;
}

/* Takes about `bytes` from the next arena that has any and is not locked. False if none has. */
static bool purge_an_arena(struct ph_space *space, enum arena_memory what, size_t bytes) {
    const struct ph_arena *start = next_to_purge(space);
    if (!start)
        return false;
    do {
        struct ph_arena *arena = space->next_to_purge = next_to_purge(space);
        if (!ph_load(&arena->published_idle) || !ph_try_lock(&arena->lock))
            continue;
        const bool took_some = purge_arena(arena, what, bytes);
        ph_unlock(&arena->lock);
        if (took_some)
            return true;
    } while (next_to_purge(space) != start);
    return false;
}

/*
 * Brings idle memory within a budget. The cheapest to give up goes first: extents, then the arenas'
 * empty runs, and last the pages of sparse spans, which take a system call for every few.
 */
static void purge(struct ph_space *space, struct ph_retain_budget budget) {
    ph_assert_held(&space->purge_lock);
    for (enum arena_memory what = EMPTY_RUNS;;) {
        const size_t idle = ph_idle_bytes(space), in_extents = ph_resident_extent_bytes(space);
        const size_t over_total = ph_excess(idle, budget.total);
        const size_t over =
            ph_max(over_total, ph_excess(idle, budget.dirty + ph_lazy_bytes(space)));
        if (!over)
            return;
        /* The last extents are the rest of a huge page, or what the next spans will be made of. */
        const bool spares_extents = in_extents <= ph_min(budget.dirty / 2, PH_CHUNK_SIZE);
        if (!spares_extents && (over_total ? ph_mapping_release_oldest(space, over_total)
                                           : ph_mapping_release_lazily(space, over)))
            continue;
        if (purge_an_arena(space, what, over))
            continue;
        if (what == SPARSE_SPANS)
            return;
        what = SPARSE_SPANS;
    }
}

static bool exceeds(const struct ph_space *space, size_t idle, struct ph_retain_budget budget) {
    return idle > budget.total || idle > budget.dirty + ph_lazy_bytes(space);
}

static PH_NOINLINE bool is_over_budget(const struct ph_space *space, size_t idle) {
    return exceeds(space, idle, current_budget(space));
}

/* The totals change in large steps, so most slow paths find them as the thread last saw them. */
static bool has_gone_over_budget(struct ph_space *space) {
    static PH_THREAD_LOCAL size_t digest_within_budget;
    const size_t idle = ph_idle_bytes(space);
    if (PH_UNLIKELY(ph_options.limit != PH_OPTION_UNSET))
        return is_over_budget(space, idle);
    if (idle <= ph_min(PH_RETAIN_MINIMUM, ph_options.retain))
        return false;
    const size_t digest = (idle << 16) + ph_used_bytes(space) + ph_options.retain +
                          atomic_load_explicit(&space->decayed_at, memory_order_relaxed);
    if (digest == digest_within_budget)
        return false;
    const bool is_over = is_over_budget(space, idle);
    digest_within_budget = is_over ? 0 : digest;
    return is_over;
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
        if (is_decay_due(space, ph_coarse_now()))
            ph_arena_decay_allowances(space);
        const struct ph_retain_budget budget = ph_purge_update_budget(space);
        if (exceeds(space, ph_idle_bytes(space), budget))
            purge(space, ph_retain_goal(budget));
        ph_unlock(&space->purge_lock);
    }
}

/* A request stays while the lock's holder is preempted, and covers what this thread has freed. */
static bool is_already_requested(const struct ph_space *space) {
    if (PH_LIKELY(!atomic_load_explicit(&space->purge_is_requested, memory_order_relaxed)))
        return false;
    PH_FULL_FENCE();
    return atomic_load(&space->purge_is_requested) &&
           atomic_load(&space->purge_lock.state) != PH_UNLOCKED;
}

bool ph_purge_if_due(struct ph_space *space, uint64_t now) {
    void (*const hook)(void) =
        atomic_load_explicit(&ph_hooks.after_slow_path, memory_order_relaxed);
    if (PH_UNLIKELY(hook))
        hook();
    if (is_already_requested(space))
        return false;
    if (PH_LIKELY(!is_decay_due(space, now) && !has_gone_over_budget(space)))
        return false;
    atomic_exchange(&space->purge_is_requested, 1);
    ph_purge_if_requested(space);
    return true;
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
    purge(space, (struct ph_retain_budget){keep, keep});
}

size_t ph_purge_all(struct ph_space *space, size_t keep) {
    const size_t before = space->released_bytes;
    ph_purge_idle(space, keep);
    for (struct ph_run run = {0}; ph_walk_next_run(space, &run);) {
        if (!ph_is_span(run.tag))
            continue;
        struct ph_run_info *span = ph_run_info(space, run.first);
        ph_note_release(space,
                        ph_span_release_pages(space, span, ph_span_empty_pages(space, span)));
    }
    return space->released_bytes - before;
}
