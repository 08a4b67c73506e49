#include "lib/heap/idle.h"

#include "lib/heap/heap.h"
#include "lib/heap/space/extent.h"
#include "lib/heap/space/hooks.h"
#include "lib/heap/span/arena.h"
#include "lib/os/process/background.h"

#include <pthread.h>

/* Less than this is not worth waking the thread and taking every allocator lock. */
#define MIN_TO_RETURN PH_MIB

/*
 * An idle server still runs its timers. A program counts as idle with one refill or flush in this
 * time, since a few page faults for each are then no burden.
 */
#define TIME_FOR_EACH_CALL (10 * PH_MILLISECOND)

static struct ph_space *const space = &ph_primary_space;

struct activity {
    uint64_t slow_calls, large_allocations;
};

static void trim_if_idle(void);

static struct ph_background_job job = {.run = trim_if_idle};
static struct activity last_seen;
/* What the last trim could not return, as when pages are locked. Written by the job. */
static _Atomic size_t stuck_bytes;

static size_t empty_bytes(void) {
    return ph_resident_extent_bytes(space) + ph_load_total(&space->idle_bytes);
}

static bool has_some_to_return(void) {
    return empty_bytes() >= ph_load(&stuck_bytes) + MIN_TO_RETURN;
}

static void wake_if_needed(void) {
    if (has_some_to_return() && atomic_exchange(&ph_hooks.after_slow_path, NULL))
        ph_background_request(&job);
}

static struct activity measure_activity(void) {
    struct activity activity = {0};
    for (struct ph_arena *arena = ph_first_arena(space); arena;
         arena = ph_next_of_all_arenas(space, arena)) {
        ph_lock(&arena->lock);
        activity.slow_calls += arena->refills + arena->flushes;
        activity.large_allocations += arena->large_allocations;
        ph_unlock(&arena->lock);
    }
    return activity;
}

static void trim_if_idle(void) {
    const struct activity now = measure_activity();
    const bool was_idle =
        now.large_allocations == last_seen.large_allocations &&
        now.slow_calls - last_seen.slow_calls <= ph_options.idle_trim / TIME_FOR_EACH_CALL;
    /* A job with no interval has just been woken, and has yet to watch a whole interval. */
    if (job.interval && was_idle && has_some_to_return()) {
        ph_lock_allocator();
        ph_heap_trim(0);
        stuck_bytes = empty_bytes();
        ph_unlock_allocator();
    }
    last_seen = now;
    stuck_bytes = ph_min(stuck_bytes, empty_bytes());

    /* A woken job stays for one interval, or memory that comes and goes would keep waking it. */
    const bool goes_on = !job.interval || has_some_to_return();
    ph_background_set_interval(&job, goes_on ? ph_options.idle_trim : 0);
    if (!goes_on) {
        ph_hooks.after_slow_path = wake_if_needed;
        wake_if_needed(); /* in case a free came before the hook was set */
    }
}

/* Also runs in a forked child, since the fork may have come at any step of the job. */
static void restart(void) {
    ph_hooks.after_slow_path = NULL;
    job.interval = ph_options.idle_trim;
}

void ph_idle_prepare(void) {
    if (!ph_options.idle_trim)
        return;
    restart();
    pthread_atfork(NULL, NULL, restart);
    ph_background_add(&job);
}
