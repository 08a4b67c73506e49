#include "lib/heap/thread/all_locks.h"

#include "lib/heap/space/hooks.h"
#include "lib/heap/thread/thread.h"
#include "lib/os/core/clock.h"

#include <sys/single_threaded.h>

/* Of a millisecond each: far longer than a running thread keeps a lock of the allocator. */
enum { MAX_NAPS = 3000 };

/* A count and not a time, since a pause may stop the waiting thread for long. */
static _Atomic int naps_left;

static void await_release(struct ph_lock *lock) {
    for (; naps_left > 0 && atomic_load(&lock->state) != PH_UNLOCKED; naps_left--)
        ph_sleep_for(PH_MILLISECOND);
}

bool ph_has_interrupted_allocator(void) {
    naps_left = __libc_single_threaded ? 1 : MAX_NAPS;
    await_release(&ph_collector_lock);
    ph_visit_every_lock(await_release);
    return naps_left <= 0;
}
