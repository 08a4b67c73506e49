/* The run-time half of assertions: the message, and the check of the order of locks. */
#include "lib/os/core/assert.h"

#include "lib/os/core/lock.h"
#include "lib/os/core/output.h"

#if PH_ASSERTIONS

static PH_THREAD_LOCAL uint32_t held_by_rank[PH_RANKS];
static PH_THREAD_LOCAL uint16_t thread_number;

void ph_assertion_failed(const char *file, int line, const char *condition) {
    ph_skips_locking = true;
    ph_fatal("assertion failed at %s:%d: %s", file, line, condition);
}

/* Returns this thread's number, never 0. Numbers wrap, which can only hide a failure. */
static uint16_t own_number(void) {
    static _Atomic uint16_t last;
    while (!thread_number)
        thread_number = (uint16_t)(atomic_fetch_add_explicit(&last, 1, memory_order_relaxed) + 1);
    return thread_number;
}

bool ph_lock_is_held(const struct ph_lock *lock) {
    return ph_skips_locking ||
           atomic_load_explicit(&lock->holder, memory_order_relaxed) == own_number();
}

void ph_lock_check_order(const struct ph_lock *lock, bool may_hold_same_rank) {
    /* A thread that waits for itself is reported by ph_lock_wait, in every build. */
    if (ph_lock_is_held(lock))
        return;
    PH_ASSERT(lock->rank != PH_RANK_NONE);
    for (int rank = lock->rank + may_hold_same_rank; rank < PH_RANKS; rank++) {
        if (held_by_rank[rank]) {
            ph_skips_locking = true;
            ph_fatal("lock order: waiting for rank %d while holding rank %d", lock->rank, rank);
        }
    }
}

void ph_lock_note_taken(struct ph_lock *lock) {
    held_by_rank[lock->rank]++;
    atomic_store_explicit(&lock->holder, own_number(), memory_order_relaxed);
}

void ph_lock_note_released(struct ph_lock *lock) {
    PH_ASSERT(held_by_rank[lock->rank] > 0);
    held_by_rank[lock->rank]--;
    atomic_store_explicit(&lock->holder, 0, memory_order_relaxed);
}

#endif
