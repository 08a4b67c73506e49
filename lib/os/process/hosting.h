/*
 * Waiting for helper threads on a busy machine. One that is queued behind another process would
 * keep its work until the kernel's next tick or longer, while the waiter's processor stood idle.
 * So the waiter hosts it: it has the thread run on that processor for as long as the wait lasts.
 */
#pragma once

#include "lib/os/process/task.h"

/*
 * Sleeps while `*word` is `value`, which it is up to those threads to change. Only the task that
 * started them may call it.
 */
void ph_host_while(struct ph_task *threads, size_t count, atomic_uint *word, unsigned value);

/* A thread's own ph_futex_wait, in which it is known to need no processor. */
void ph_rest_while(struct ph_task *thread, atomic_uint *word, unsigned value);

/* Joins threads that have been told to end. */
void ph_host_to_end(struct ph_task *threads, size_t count);
