/*
 * The process's ordinary space and its threads: which cache each has, what becomes of it when
 * the thread ends or the process forks, and how to take every lock.
 */
#pragma once

#include "lib/heap/cache.h"

#pragma GCC visibility push(hidden)
extern struct ph_space ph_ordinary_space;

/* Its bins never open. It stands in for a thread that has no cache yet, or none any more. */
extern struct ph_cache ph_shared_cache;

/* Never NULL, so the fast paths need no test. */
extern PH_THREAD_LOCAL struct ph_cache *ph_thread_cache;
#pragma GCC visibility pop

/* Gives this thread a cache if it can have one. Returns the cache that it now has. */
struct ph_cache *ph_thread_attach(void);

/* Whether a thread with no cache frees enough to deserve one. Counts a free. */
bool ph_thread_frees_often(void);

/* Stops every slow path in other threads; this thread may still use the heap. Calls nest. */
void ph_lock_everything(void);
void ph_unlock_everything(void);

/* In a forked child, with every lock: leaves the other threads' caches to new threads. */
void ph_thread_forget_others(void);
