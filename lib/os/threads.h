/* What /proc says about a process's threads. Helper tasks may call all of it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/*
 * How many threads this process has, counting those that have ended but are still listed; 0 without
 * /proc. It takes no descriptor.
 */
size_t ph_own_thread_count(void);

/* Whether /proc, and a child of this thread, number tasks as this thread does. */
bool ph_has_one_pid_namespace(void);

/* A descriptor for the functions below, or a negative number. */
int ph_threads_open(int process);
size_t ph_threads_count(int threads);

/* It can miss some while others start and end. */
void ph_threads_list(int threads, void (*visit)(void *context, int thread), void *context);

enum ph_thread_state { PH_THREAD_UNKNOWN, PH_THREAD_RUNNABLE, PH_THREAD_WAITING, PH_THREAD_ENDED };

struct ph_thread_status {
    enum ph_thread_state state;
    bool traced;
};

struct ph_thread_status ph_thread_status(int threads, int thread);
