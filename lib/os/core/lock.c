#include "lib/os/core/lock.h"

#include "lib/os/core/output.h"
#include "lib/os/core/syscall.h"
#include "policies/arithmetic.h"

#include <linux/futex.h>
#include <signal.h>
#include <sys/single_threaded.h>
#include <time.h>

#if defined(__x86_64__)
#define PAUSE() __builtin_ia32_pause()
#else
#define PAUSE() __asm__ volatile("isb")
#endif

/* A few microseconds: longer than most holds, and about what going to sleep costs. */
enum { SPINS = 128 };

PH_THREAD_LOCAL bool ph_skips_locking;
PH_THREAD_LOCAL uint64_t ph_deferred_signals;

static bool times_out(struct ph_lock *lock, const struct timespec *patience) {
    return PH_SYSCALL(SYS_futex, (uintptr_t)&lock->state, FUTEX_WAIT_PRIVATE, PH_CONTENDED,
                      (uintptr_t)patience) == -ETIMEDOUT;
}

/*
 * Sleeps until the lock is released. The only thread of a process can only be waiting for itself,
 * so it aborts instead of hanging. It waits a second first, because libc does not count threads
 * that were started without it.
 */
static void sleep_on(struct ph_lock *lock) {
    static const struct timespec patience = {.tv_sec = 1};
    if (times_out(lock, __libc_single_threaded ? &patience : NULL)) {
        ph_skips_locking = true;
        ph_fatal("deadlock: a signal handler interrupted the allocator and then called it");
    }
}

/* Sleeps, and unblocks the deferred signals once a running holder would have finished. */
static PH_COLD void sleep_and_admit_signals(struct ph_lock *lock) {
    static const struct timespec patience = {.tv_nsec = 100 * PH_MILLISECOND};
    if (!times_out(lock, &patience))
        return;
    const uint64_t signals = ph_deferred_signals;
    ph_deferred_signals = 0; /* a handler may never return */
    PH_RAW_SYSCALL(SYS_rt_sigprocmask, SIG_UNBLOCK, (uintptr_t)&signals, 0, sizeof signals);
    sleep_on(lock);
    PH_RAW_SYSCALL(SYS_rt_sigprocmask, SIG_BLOCK, (uintptr_t)&signals, 0, sizeof signals);
    ph_deferred_signals = signals;
}

void ph_lock_wait(struct ph_lock *lock) {
    for (int spin = 0; spin < SPINS; spin++) {
        PAUSE();
        if (atomic_load_explicit(&lock->state, memory_order_relaxed) == PH_UNLOCKED &&
            ph_try_lock(lock))
            return;
    }
    while (atomic_exchange_explicit(&lock->state, PH_CONTENDED, memory_order_acquire) !=
           PH_UNLOCKED) {
        if (ph_deferred_signals)
            sleep_and_admit_signals(lock);
        else
            sleep_on(lock);
    }
    if (PH_ASSERTIONS)
        ph_lock_note_taken(lock);
}

void ph_lock_wake(struct ph_lock *lock) {
    PH_SYSCALL(SYS_futex, (uintptr_t)&lock->state, FUTEX_WAKE_PRIVATE, 1);
}
