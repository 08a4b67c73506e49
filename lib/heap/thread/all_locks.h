/* Takes all of the heap's locks at once, for a pause, a fork, a trim or a walk of the heap. */
#pragma once

#include "lib/os/core/lock.h"

/* Stops every slow path in other threads. This thread may still use the heap. Calls nest. */
void ph_lock_allocator(void);
void ph_unlock_allocator(void);

/* Calls `visit` on each lock that ph_lock_allocator takes, in the order of locking. */
typedef void ph_lock_visitor(struct ph_lock *lock);
void ph_visit_allocator_locks(ph_lock_visitor *visit);

/*
 * For work at exit, which a signal handler may start in the middle of an allocation. Returns true
 * if some lock of the allocator's is never seen free: this thread may hold it, with the heap half
 * changed. With several threads, that answer takes some seconds.
 */
bool ph_has_interrupted_allocator(void);
