#include "lib/heap/thread/drain.h"

#include "lib/heap/span/arena.h"
#include "lib/heap/span/remote_free.h"
#include "lib/heap/span/span_lists.h"
#include "lib/heap/thread/thread.h"
#include "lib/os/core/clock.h"

/* Bounds the time that one malloc or free spends on other threads' caches, in a busy program. */
enum { DRAINS_PER_STEP = 16 };

/* A signal can cut a sleep short, and a clock can fail. */
enum { MAX_SLEEPS = 8 };

/* Less free memory than this is not worth frequent ticks (policies/heap/cache_depth.h). */
#define MUCH_TO_HOLD (2 * PH_MIB)

/* A processor delays a store for a few microseconds at most (drain.h). */
#define MIN_AGE_OF_REQUEST (50 * PH_MICROSECOND)

static void request(struct ph_cache *cache) {
    if (ph_cache_use(cache) != PH_CACHE_OPEN || ph_cache_has_request(cache))
        return;
    atomic_store(&cache->bins.cost_of_pop, PH_COST_OF_REQUESTED_POP);
    PH_FULL_FENCE();
    cache->requested_at = ph_now();
}

static bool is_off_processor(const struct ph_thread *thread) {
    const clockid_t clock = atomic_load_explicit(&thread->cpu_clock, memory_order_relaxed);
    const uint64_t time = ph_read_clock(clock);
    const bool stands_still = time && time == ph_read_clock(clock);
    PH_FULL_FENCE();
    return stands_still;
}

/* An owner that holds the grow lock in place of the arena's is in the middle of a refill. */
static bool is_growing(struct ph_arena *arena) {
    if (!ph_try_lock(&arena->grow_lock))
        return true;
    ph_unlock(&arena->grow_lock);
    return false;
}

/* An abandoned cache has open bins only in a forked child, where its thread does not exist. */
static bool has_stopped_popping(const struct ph_cache *cache) {
    return cache->thread == ph_self() || ph_is_abandoned(cache->arena) ||
           is_off_processor(cache->thread);
}

static bool may_drain(const struct ph_cache *cache) {
    return ph_cache_use(cache) == PH_CACHE_OPEN && ph_cache_has_request(cache) &&
           !is_growing(cache->arena) && ph_now() >= cache->requested_at + MIN_AGE_OF_REQUEST &&
           has_stopped_popping(cache);
}

static bool try_to_drain(struct ph_cache *cache) {
    struct ph_arena *arena = cache->arena;
    ph_assert_held(&arena->lock);
    if (!may_drain(cache))
        return false;
    ph_cache_drain(cache);
    ph_remote_drain(arena);
    ph_arena_set_allowance(arena, 0);
    ph_arena_free_empty_runs(arena, 0);
    ph_arena_publish_all(arena);
    return true;
}

static PH_NOINLINE void check_caches(struct ph_space *space, uint64_t drains) {
    atomic_store_explicit(&space->holds_much, ph_held_bytes(space) > MUCH_TO_HOLD,
                          memory_order_relaxed);
    for (struct ph_cache *cache = space->caches; cache; cache = cache->next) {
        if (ph_cache_use(cache) != PH_CACHE_OPEN || !ph_try_lock(&cache->arena->lock))
            continue;
        if (drains && try_to_drain(cache))
            drains--;
        else
            request(cache);
        ph_unlock(&cache->arena->lock);
    }
}

void ph_drain_if_due(struct ph_space *space, uint64_t now) {
    /* A thread that skips locking may be in a pause, whose view of the caches must not change. */
    if (PH_UNLIKELY(ph_skips_locking))
        return;
    uint64_t last = atomic_load_explicit(&space->caches_checked_at, memory_order_relaxed);
    if (PH_UNLIKELY(now >= last + PH_RETAIN_DECAY_STEP)) {
        if (atomic_compare_exchange_strong(&space->caches_checked_at, &last, now) && last)
            check_caches(space, (now - last) / PH_RETAIN_DECAY_STEP * DRAINS_PER_STEP);
    } else if (!atomic_load_explicit(&space->holds_much, memory_order_relaxed) &&
               ph_held_bytes(space) > MUCH_TO_HOLD) {
        /* Threads have been ticking seldom, and any of them may be the only one to run next. */
        check_caches(space, 0);
    }
}

void ph_drain_all(struct ph_space *space) {
    bool has_requests = false;
    for (struct ph_cache *cache = space->caches; cache; cache = cache->next) {
        if (ph_cache_use(cache) != PH_CACHE_OPEN)
            continue;
        ph_lock(&cache->arena->lock);
        request(cache);
        cache->must_close = ph_cache_has_request(cache);
        has_requests = true;
        ph_unlock(&cache->arena->lock);
    }
    if (!has_requests)
        return;
    const uint64_t until = ph_now() + MIN_AGE_OF_REQUEST;
    for (int sleeps = 0; sleeps < MAX_SLEEPS && ph_now() < until; sleeps++)
        ph_sleep_on_futex(MIN_AGE_OF_REQUEST);
    for (struct ph_cache *cache = space->caches; cache; cache = cache->next) {
        if (ph_cache_use(cache) != PH_CACHE_OPEN)
            continue;
        ph_lock(&cache->arena->lock);
        try_to_drain(cache);
        ph_unlock(&cache->arena->lock);
    }
}
