/* Holds every allocator lock across fork, so that the child finds the heap whole. */
#include "lib/heap/heap.h"
#include "lib/heap/space/hooks.h"

#include <pthread.h>
#include <sys/single_threaded.h>

/* glibc's lock on its list of streams. It is recursive. */
void _IO_list_lock(void);
void _IO_list_unlock(void);
void _IO_list_resetlock(void);

static PH_THREAD_LOCAL bool locked_for_fork;

static void call_hook(enum ph_fork_step step) {
    if (ph_hooks.forking)
        ph_hooks.forking(step);
}

static void before_fork(void) {
    /* A lone thread needs no locks, and may be forking in a handler that interrupted malloc. */
    locked_for_fork = !__libc_single_threaded;
    /*
     * fork locks glibc's list of streams after the handlers have run. fflush(NULL) holds that lock
     * while it waits for a stream, whose holder may be waiting for the heap in getline. So the
     * list's lock must be taken before the heap's.
     */
    if (locked_for_fork) {
        _IO_list_lock();
        ph_lock(&ph_heap_files_lock);
    }
    call_hook(PH_FORK_BEFORE);
    if (locked_for_fork) {
        ph_lock(&ph_collector_lock);
        ph_lock_allocator();
    }
}

static void after_fork(enum ph_fork_step step, void (*unlock_streams)(void)) {
    if (locked_for_fork) {
        ph_unlock_allocator();
        ph_unlock(&ph_collector_lock);
    }
    call_hook(step);
    if (locked_for_fork) {
        ph_unlock(&ph_heap_files_lock);
        unlock_streams();
    }
}

static void in_parent(void) {
    after_fork(PH_FORK_IN_PARENT, _IO_list_unlock);
}

static void in_child(void) {
    if (ph_hooks.forked)
        ph_hooks.forked();
    ph_thread_note_clock();
    if (locked_for_fork)
        ph_thread_forget_others();
    after_fork(PH_FORK_IN_CHILD, _IO_list_resetlock);
}

void ph_heap_guard_fork(void) {
    pthread_atfork(before_fork, in_parent, in_child);
}
