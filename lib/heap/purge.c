#include "lib/heap/purge.h"

#include "lib/base/options.h"
#include "lib/heap/arena.h"
#include "lib/heap/inbox.h"
#include "lib/heap/mapping.h"
#include "lib/heap/shelf.h"
#include "lib/heap/walk.h"
#include "lib/os/clock.h"

/* Makes reading the clock a negligible share of freeing. */
enum { EFFORT_BETWEEN_UPDATES = 16384 };

_Static_assert(PH_OPTION_UNSET == PH_CUSHION_AUTOMATIC, "an unset PHALLOC_RETAIN is passed on");

size_t ph_purge_update_cushion(struct ph_space *space) {
    const size_t heap = ph_slot_bytes(ph_load(&space->taken_slots));
    const size_t refaulted =
        atomic_exchange_explicit(&space->refaulted_bytes, 0, memory_order_relaxed);
    const size_t cushion =
        ph_cushion_update(&space->cushion, ph_now(), refaulted, heap, ph_options.retain);
    atomic_store_explicit(&space->cushion_bytes, cushion, memory_order_relaxed);
    return cushion;
}

static void note_release(struct ph_space *space, size_t bytes) {
    space->released_bytes += bytes;
    ph_cushion_note_release(&space->cushion, bytes);
}

static bool release_extent(struct ph_space *space, size_t bytes) {
    const size_t released = ph_mapping_release_oldest(space, bytes);
    space->releases += released != 0;
    note_release(space, released);
    return released;
}

static void examine_suspects(struct ph_arena *arena, size_t bytes) {
    struct ph_space *space = arena->space;
    for (size_t examined = 0; examined < bytes && arena->suspects.first;) {
        struct ph_record *span = ph_record(space, arena->suspects.first);
        const uint64_t empty = ph_span_empty_pages(space, span);
        if (ph_worth_releasing(ph_count_bits(empty), ph_count_bits(span->dirty_pages)))
            note_release(space, ph_span_release_pages(space, span, empty));
        ph_shelf_move(arena, span, PH_SPAN_OPEN);
        examined += ph_span_bytes(span);
    }
}

/* Takes about `bytes` off the idle count of the next arena that has any and is not busy. */
static bool reclaim_from_an_arena(struct ph_space *space, size_t bytes) {
    const struct ph_arena *start = ph_arena_after(space, space->next_to_purge);
    if (!start)
        return false;
    do {
        struct ph_arena *arena = space->next_to_purge = ph_arena_after(space, space->next_to_purge);
        if (!ph_load(&arena->published_idle) || !ph_try_lock(&arena->lock))
            continue;
        const size_t before = ph_load(&arena->published_idle);
        ph_inbox_collect(arena);
        const size_t goal = ph_excess(before, bytes);
        examine_suspects(arena, ph_excess(ph_load(&arena->idle_bytes), goal));
        const size_t still_over = ph_excess(ph_load(&arena->idle_bytes), goal);
        ph_shelf_give_empties(arena, ph_excess(arena->empty_bytes, still_over));
        ph_shelf_publish_idle(arena);
        ph_unlock(&arena->lock);
        if (ph_load(&arena->published_idle) < before)
            return true;
    } while (ph_arena_after(space, space->next_to_purge) != start);
    return false;
}

/* Extents and arenas share the cushion; whichever has more of it gives way. */
static void purge_down_to(struct ph_space *space, size_t goal) {
    for (size_t idle; (idle = ph_idle_bytes(space)) > goal;) {
        const size_t in_extents = ph_slot_bytes(ph_load(&ph_pool(space, PH_TAG_RESIDENT)->slots));
        const size_t excess = idle - goal;
        if (2 * in_extents < idle && reclaim_from_an_arena(space, excess))
            continue;
        if (!release_extent(space, excess))
            return;
    }
}

/* Under a limit, idle memory may only fill the room that live memory leaves. */
static size_t most_idle(const struct ph_space *space, size_t cushion) {
    return ph_min(cushion,
                  ph_excess(ph_options.limit, ph_slot_bytes(ph_load(&space->taken_slots))) +
                      ph_load(&space->idle_bytes));
}

void ph_purge_if_due(struct ph_space *space, size_t effort) {
    static PH_THREAD_LOCAL uint32_t effort_since_update;

    const size_t idle = ph_idle_bytes(space);
    if (idle <= most_idle(space, ph_load(&space->cushion_bytes))) {
        if (idle <= PH_CUSHION_BASE ||
            (effort_since_update += (uint32_t)effort) < EFFORT_BETWEEN_UPDATES)
            return;
    }
    effort_since_update = 0;

    /* If another thread is purging, it will see our share too. */
    if (!ph_try_lock(&space->purge_lock))
        return;
    const size_t cushion = most_idle(space, ph_purge_update_cushion(space));
    if (ph_idle_bytes(space) > cushion)
        purge_down_to(space, ph_cushion_purge_goal(cushion));
    ph_unlock(&space->purge_lock);
}

size_t ph_purge_all(struct ph_space *space, size_t keep) {
    const size_t before = space->released_bytes;
    for (struct ph_arena *arena = ph_first_arena(space); arena; arena = arena->next) {
        ph_inbox_collect(arena);
        ph_shelf_give_empties(arena, 0);
        examine_suspects(arena, SIZE_MAX);
        ph_shelf_publish_idle(arena);
    }
    for (struct ph_run run = {0}; ph_walk_next_run(space, &run);) {
        if (!ph_is_class(run.tag))
            continue;
        struct ph_record *span = ph_record(space, run.first);
        note_release(space, ph_span_release_pages(space, span, ph_span_empty_pages(space, span)));
    }
    purge_down_to(space, keep);
    return space->released_bytes - before;
}
