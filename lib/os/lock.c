#include "lib/os/lock.h"

#include "lib/os/system_call.h"

#include <linux/futex.h>

#if defined(__x86_64__)
#define PAUSE() __builtin_ia32_pause()
#elif defined(__aarch64__)
#define PAUSE() __asm__ volatile("isb")
#else
#define PAUSE() ((void)0)
#endif

/* A few microseconds: longer than most holds, and about what going to sleep costs. */
enum { SPINS = 128 };

PH_THREAD_LOCAL bool ph_holds_every_lock;

void ph_lock_wait(struct ph_lock *lock) {
    for (int spin = 0; spin < SPINS; spin++) {
        PAUSE();
        if (atomic_load_explicit(&lock->state, memory_order_relaxed) == PH_UNLOCKED &&
            ph_try_lock(lock))
            return;
    }
    while (atomic_exchange_explicit(&lock->state, PH_CONTENDED, memory_order_acquire) !=
           PH_UNLOCKED)
        PH_SYSTEM_CALL(SYS_futex, (uintptr_t)&lock->state, FUTEX_WAIT_PRIVATE, PH_CONTENDED);
}

void ph_lock_wake(struct ph_lock *lock) {
    PH_SYSTEM_CALL(SYS_futex, (uintptr_t)&lock->state, FUTEX_WAKE_PRIVATE, 1);
}
