/*
 * Futex locks, and the order in which they nest. Locking never allocates, yields or changes errno.
 * With assertions (assert.h), a thread aborts if it would wait for a lock out of order.
 */
#pragma once

#include "lib/os/core/assert.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/single_threaded.h>

/*
 * Lock ranks, outermost first. A thread may wait only for a lock that ranks after all that it
 * holds. It may try any lock, since trying cannot deadlock.
 */
enum ph_lock_rank {
    PH_RANK_NONE,
    PH_RANK_REPORT,     /* writing statistics, a profile or a leak report */
    PH_RANK_HEAP_FILES, /* opening and closing persistent heaps, and fork */
    PH_RANK_COLLECTION, /* collecting one persistent heap */
    PH_RANK_COMMIT,     /* commits and checkpoints of one persistent heap */
    PH_RANK_COLLECTOR,  /* the cycle in progress, finalizers and weak links */

    /* The allocator's locks. ph_lock_allocator takes all of these, and none of those above. */
    PH_RANK_THREADS,         /* the registry of threads, regions and spaces */
    PH_RANK_PURGE,           /* returning one space's idle memory */
    PH_RANK_REGION,          /* one region's arena */
    PH_RANK_ARENA_GROWTH,    /* an arena whose thread is getting memory from the space */
    PH_RANK_ARENA,           /* one thread's arena */
    PH_RANK_ABANDONED_ARENA, /* an arena that never has a thread */
    PH_RANK_SPACE,           /* one space's directory and free extents */
    PH_RANK_TABLE,           /* options, stacks or samples; no thread needs two of these */
    PH_RANK_METADATA,        /* the list of metadata mappings */
    PH_RANKS
};

enum ph_lock_state { PH_UNLOCKED, PH_LOCKED, PH_CONTENDED };

struct ph_lock {
    atomic_uint state;
    uint8_t rank;            /* only with assertions; constant */
    _Atomic uint16_t holder; /* only with assertions; written by the holder, relaxed */
};

/* An unlocked lock. Without assertions it is all zeroes, so a static one takes no room on disk. */
#define PH_LOCK_INIT(lock_rank) \
    { .rank = PH_ASSERTIONS ? (lock_rank) : PH_RANK_NONE }

/*
 * While this is set, locking and unlocking do nothing in this thread, whatever the lock's rank.
 * ph_lock_allocator sets it, so that a pause or another library's fork handler can use the heap.
 * A thread that is about to abort sets it too, so that a crash handler can allocate.
 */
extern PH_HIDDEN PH_THREAD_LOCAL bool ph_skips_locking;

/*
 * The signals that phalloc has blocked in this thread and the program has not. A long wait for a
 * lock unblocks them: the program may have suspended the lock's holder with one signal, and be
 * waiting for this thread to answer another.
 */
extern PH_HIDDEN PH_THREAD_LOCAL uint64_t ph_deferred_signals;

/* The contended halves of locking and unlocking. */
void ph_lock_wait(struct ph_lock *lock);
void ph_lock_wake(struct ph_lock *lock);

/* The bookkeeping of ranks. These four exist only with assertions. */
bool ph_lock_is_held(const struct ph_lock *lock);
void ph_lock_check_order(const struct ph_lock *lock, bool may_hold_same_rank);
void ph_lock_note_taken(struct ph_lock *lock);
void ph_lock_note_released(struct ph_lock *lock);

/* Asserts that this thread holds the lock, or skips locking. */
#define ph_assert_held(lock) PH_ASSERT(ph_lock_is_held(lock))

static inline void ph_lock_init(struct ph_lock *lock, enum ph_lock_rank rank) {
    *lock = (struct ph_lock)PH_LOCK_INIT((uint8_t)rank);
}

/* Unlocks a lock in a forked child, where the thread that held it no longer exists. */
static inline void ph_lock_reset(struct ph_lock *lock) {
    ph_lock_init(lock, lock->rank);
}

static inline bool ph_try_lock(struct ph_lock *lock) {
    if (PH_UNLIKELY(ph_skips_locking))
        return true;
    unsigned expected = PH_UNLOCKED;
    const bool is_taken = atomic_compare_exchange_strong_explicit(
        &lock->state, &expected, PH_LOCKED, memory_order_acquire, memory_order_relaxed);
    if (PH_ASSERTIONS && is_taken)
        ph_lock_note_taken(lock);
    return is_taken;
}

/* Takes one of several locks of the same rank, which every thread takes in the same order. */
static inline void ph_lock_in_series(struct ph_lock *lock) {
    if (PH_ASSERTIONS)
        ph_lock_check_order(lock, true);
    if (PH_UNLIKELY(!ph_try_lock(lock)))
        ph_lock_wait(lock);
}

static inline void ph_lock(struct ph_lock *lock) {
    if (PH_ASSERTIONS)
        ph_lock_check_order(lock, false);
    ph_lock_in_series(lock);
}

static inline void ph_unlock(struct ph_lock *lock) {
    if (PH_UNLIKELY(ph_skips_locking))
        return;
    if (PH_ASSERTIONS)
        ph_lock_note_released(lock);
    if (PH_UNLIKELY(atomic_exchange_explicit(&lock->state, PH_UNLOCKED, memory_order_release) ==
                    PH_CONTENDED))
        ph_lock_wake(lock);
}

/*
 * For calls so short that two atomic operations would be much of their cost: a lone thread makes
 * none. It must start no thread in between. A signal handler still finds the lock taken.
 */
static inline void ph_lock_briefly(struct ph_lock *lock) {
    if (PH_ASSERTIONS || !__libc_single_threaded || ph_skips_locking ||
        atomic_load_explicit(&lock->state, memory_order_relaxed) != PH_UNLOCKED) {
        ph_lock(lock);
        return;
    }
    atomic_store_explicit(&lock->state, PH_LOCKED, memory_order_relaxed);
    atomic_signal_fence(memory_order_acquire);
}

static inline void ph_unlock_briefly(struct ph_lock *lock) {
    if (PH_ASSERTIONS || !__libc_single_threaded || ph_skips_locking)
        ph_unlock(lock);
    else
        atomic_store_explicit(&lock->state, PH_UNLOCKED, memory_order_release);
}

/*
 * Takes a lock fairly. A waiter holds the gate, so a thread that has just unlocked cannot get back
 * in first. The gate has the lock's rank, and locks of that rank may be taken in series.
 */
static inline void ph_lock_fairly(struct ph_lock *gate, struct ph_lock *lock) {
    ph_lock_in_series(gate);
    ph_lock_in_series(lock);
    ph_unlock(gate);
}
