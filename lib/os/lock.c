#include "lib/os/lock.h"

#include "lib/os/output.h"
#include "lib/os/system_call.h"

#include <linux/futex.h>
#include <sys/single_threaded.h>
#include <time.h>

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

/*
 * A lone thread can only be waiting for itself, and should say so instead of hanging. It waits a
 * second first, since threads that this libc did not start do not count.
 */
static void sleep_on(struct ph_lock *lock) {
    static const struct timespec patience = {.tv_sec = 1};
    const uintptr_t timeout = __libc_single_threaded ? (uintptr_t)&patience : 0;
    if (PH_SYSTEM_CALL(SYS_futex, (uintptr_t)&lock->state, FUTEX_WAIT_PRIVATE, PH_CONTENDED,
                       timeout) == -ETIMEDOUT) {
        ph_lock_abandon_all();
        ph_fatal("deadlock: a signal handler interrupted the allocator and then called it");
    }
}

void ph_lock_wait(struct ph_lock *lock) {
    for (int spin = 0; spin < SPINS; spin++) {
        PAUSE();
        if (atomic_load_explicit(&lock->state, memory_order_relaxed) == PH_UNLOCKED &&
            ph_try_lock(lock))
            return;
    }
    while (atomic_exchange_explicit(&lock->state, PH_CONTENDED, memory_order_acquire) !=
           PH_UNLOCKED)
        sleep_on(lock);
}

void ph_lock_wake(struct ph_lock *lock) {
    PH_SYSTEM_CALL(SYS_futex, (uintptr_t)&lock->state, FUTEX_WAKE_PRIVATE, 1);
}
