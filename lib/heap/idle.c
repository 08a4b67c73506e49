#include "lib/heap/idle.h"

#include "lib/heap/heap.h"
#include "lib/heap/reclaim/purge.h"
#include "lib/heap/space/hooks.h"
#include "lib/heap/span/arena.h"
#include "lib/os/process/background.h"

#include <pthread.h>

/* Less than this is not worth waking the thread and taking every allocator lock. */
#define MIN_TO_RETURN PH_MIB

/*
 * An idle server still runs its timers and health checks. A program counts as idle with one refill,
 * flush or large block in this time, since the page faults after a trim are then no burden.
 */
#define TIME_FOR_EACH_CALL (10 * PH_MILLISECOND)

static struct ph_space *const space = &ph_primary_space;

static void trim_if_idle(void);

static struct ph_background_job job = {.run = trim_if_idle};
static uint64_t calls_seen;
/* What the last trim could not return, as when pages are locked. Written by the job. */
static _Atomic size_t stuck_bytes;

static bool has_some_to_return(void) {
    return ph_idle_bytes(space) >= ph_load(&stuck_bytes) + MIN_TO_RETURN;
}

static void wake_if_needed(void) {
    if (has_some_to_return() && atomic_exchange(&ph_hooks.after_slow_path, NULL))
        ph_background_request(&job);
}

static uint64_t count_slow_calls(void) {
    uint64_t calls = 0;
    for (struct ph_arena *arena = ph_first_arena(space); arena;
         arena = ph_next_of_all_arenas(space, arena)) {
        ph_lock(&arena->lock);
        calls += arena->refills + arena->flushes + arena->large_allocations;
        ph_unlock(&arena->lock);
    }
    return calls;
}

static void trim_if_idle(void) {
    const bool was_idle =
        count_slow_calls() - calls_seen <= ph_options.idle_trim / TIME_FOR_EACH_CALL;
    /* A job with no interval has just been woken, and has yet to watch a whole interval. */
    if (job.interval && was_idle && has_some_to_return()) {
        ph_heap_trim(0);
        ph_lock_allocator();
        ph_purge_idle(space, 0); /* what has been freed since would count as stuck */
        stuck_bytes = ph_idle_bytes(space);
        ph_unlock_allocator();
    }
    calls_seen = count_slow_calls();
    stuck_bytes = ph_min(stuck_bytes, ph_idle_bytes(space));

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
