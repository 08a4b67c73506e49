#include "lib/heap/thread/all_locks.h"

#include "lib/base/locks.h"
#include "lib/heap/reclaim/purge.h"
#include "lib/heap/span/arena.h"
#include "lib/heap/thread/thread.h"
#include "lib/os/core/clock.h"
#include "lib/os/core/metadata.h"

#include <sys/single_threaded.h>

static PH_THREAD_LOCAL uint8_t everything_depth;

static void visit_rank(struct ph_space *space, enum ph_lock_rank rank, ph_lock_visitor *visit) {
    if (rank == PH_RANK_PURGE || rank == PH_RANK_SPACE) {
        visit(rank == PH_RANK_PURGE ? &space->purge_lock : &space->lock);
        return;
    }
    for (struct ph_arena *arena = rank == PH_RANK_REGION ? ph_first_region_arena(space)
                                                         : ph_first_arena(space);
         arena; arena = arena->next) {
        if (rank == PH_RANK_ARENA_GROWTH)
            visit(&arena->grow_lock);
        else if (rank == arena->role.lock_rank)
            visit(&arena->lock);
    }
}

/* Visits, rank by rank, the locks after the registry's, which keeps their lists constant. */
static void visit_inner_locks(ph_lock_visitor *visit) {
    for (enum ph_lock_rank rank = PH_RANK_PURGE; rank <= PH_RANK_SPACE; rank++) {
        visit_rank(&ph_primary_space, rank, visit);
        for (size_t number = 1; number <= ph_secondary_count(); number++)
            visit_rank(ph_secondary_spaces[number], rank, visit);
    }
    visit(&ph_options_lock);
    visit(&ph_stacks_lock);
    visit(&ph_samples_lock);
    visit(&ph_metadata_lock);
}

void ph_visit_allocator_locks(ph_lock_visitor *visit) {
    visit(&ph_registry_lock);
    visit_inner_locks(visit);
}

void ph_lock_allocator(void) {
    if (everything_depth++)
        return;
    ph_visit_allocator_locks(ph_lock_in_series);
    ph_skips_locking = true;
}

/* An arena that this thread has made since ph_lock_allocator was never locked. */
static void unlock_if_held(struct ph_lock *lock) {
    if (!PH_ASSERTIONS || ph_lock_is_held(lock))
        ph_unlock(lock);
}

void ph_unlock_allocator(void) {
    if (--everything_depth)
        return;
    ph_skips_locking = false;
    visit_inner_locks(unlock_if_held);
    ph_unlock(&ph_registry_lock);
    ph_purge_if_requested(&ph_primary_space);
    for (size_t number = 1; number <= ph_secondary_count(); number++)
        ph_purge_if_requested(ph_secondary_spaces[number]);
}

/* Naps of a millisecond each: far longer than a running thread keeps a lock of the allocator. */
enum { MAX_NAPS = 3000 };

/* Naps are counted and not timed, since a pause may stop the waiting thread for long. */
static _Atomic int naps_left;

static void await_release(struct ph_lock *lock) {
    for (; naps_left > 0 && atomic_load(&lock->state) != PH_UNLOCKED; naps_left--)
        ph_sleep_for(PH_MILLISECOND);
}

bool ph_has_interrupted_allocator(void) {
    naps_left = __libc_single_threaded ? 1 : MAX_NAPS;
    await_release(&ph_collector_lock);
    ph_visit_allocator_locks(await_release);
    return naps_left <= 0;
}
