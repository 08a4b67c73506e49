#include "lib/heap/upkeep.h"

#include "lib/heap/heap.h"
#include "lib/heap/reclaim/purge.h"
#include "lib/heap/space/hooks.h"
#include "lib/heap/thread/drain.h"
#include "lib/os/process/coarse_clock.h"
#include "policies/heap/trim.h"

void ph_upkeep(struct ph_space *space) {
    const uint64_t now = ph_coarse_now();
    ph_drain_if_due(space, now);
    /* The frees that made a purge due may have ended a job, and only light work may follow. */
    if (PH_UNLIKELY(ph_purge_if_due(space, now)) && ph_is_attached())
        ph_cache_tick_soon(ph_thread_cache);
    void (*const hook)(uint64_t) = atomic_load_explicit(&ph_hooks.upkeep, memory_order_relaxed);
    if (PH_UNLIKELY(hook))
        hook(now);
}

static bool is_trim_complete(void) {
    static _Atomic uint64_t paid_until; /* relaxed: a lost update only lets another trim through */
    uint64_t until = atomic_load_explicit(&paid_until, memory_order_relaxed);
    if (!ph_trim_is_complete(&until, ph_coarse_now()))
        return false;
    atomic_store_explicit(&paid_until, until, memory_order_relaxed);
    return true;
}

bool ph_heap_release_all(size_t keep) {
    struct ph_space *space = &ph_primary_space;
    ph_thread_close_caches();
    ph_drain_all(space);
    ph_lock_allocator();
    const size_t released = ph_purge_all(space, keep);
    ph_unlock_allocator();
    return released;
}

bool ph_heap_trim(size_t keep) {
    const bool released = ph_heap_release_all(keep);
    return (ph_hooks.trimmed && ph_hooks.trimmed()) || released;
}

bool ph_heap_trim_at_pace(size_t keep) {
    return (is_trim_complete() ||
            ph_excess(ph_held_bytes(&ph_primary_space), keep) > PH_TRIM_SLACK) &&
           ph_heap_trim(keep);
}
