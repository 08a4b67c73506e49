/* A futex lock. All zeroes is unlocked. It never allocates, yields or changes errno. */
#pragma once

#include "lib/os/compiler.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum ph_lock_state { PH_UNLOCKED, PH_LOCKED, PH_CONTENDED };

struct ph_lock {
    atomic_uint state;
};

/*
 * Set while this thread holds every lock for fork. Other fork handlers may allocate meanwhile;
 * locking and unlocking then do nothing.
 */
extern PH_HIDDEN PH_THREAD_LOCAL bool ph_holds_every_lock;

/*
 * Those that phalloc has blocked in this thread and the program has not (task.h). A long wait for
 * a lock admits them: the program may have suspended the holder, and be waiting for us to answer.
 */
extern PH_HIDDEN PH_THREAD_LOCAL uint64_t ph_deferred_signals;

/* Before an abort: a crash handler that allocates must not wait for a lock that we hold. */
static inline void ph_lock_abandon_all(void) {
    ph_holds_every_lock = true;
}

void ph_lock_wait(struct ph_lock *lock);
void ph_lock_wake(struct ph_lock *lock);

static inline bool ph_try_lock(struct ph_lock *lock) {
    unsigned expected = PH_UNLOCKED;
    return PH_UNLIKELY(ph_holds_every_lock) ||
           atomic_compare_exchange_strong_explicit(&lock->state, &expected, PH_LOCKED,
                                                   memory_order_acquire, memory_order_relaxed);
}

static inline void ph_lock(struct ph_lock *lock) {
    if (PH_UNLIKELY(!ph_try_lock(lock)))
        ph_lock_wait(lock);
}

static inline void ph_unlock(struct ph_lock *lock) {
    if (PH_UNLIKELY(ph_holds_every_lock))
        return;
    if (PH_UNLIKELY(atomic_exchange_explicit(&lock->state, PH_UNLOCKED, memory_order_release) ==
                    PH_CONTENDED))
        ph_lock_wake(lock);
}

/* Whoever waits for the lock holds the gate, so a thread that lets go cannot get back in first. */
static inline void ph_lock_in_turn(struct ph_lock *gate, struct ph_lock *lock) {
    ph_lock(gate);
    ph_lock(lock);
    ph_unlock(gate);
}
