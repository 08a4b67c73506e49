/*
 * The marker process does one job for the collector while the program runs. There is one at a time.
 *
 * It is a process and not a thread so that it has its own descriptors and signal handlers: a load
 * that faults ends the marker process and nothing else. It raises no SIGCHLD, a plain wait does not
 * see it, and it ends soon after its parent.
 *
 * It works on the processors that it is told are idle, where it yields to any other task, and on
 * more while a thread of the program donates time to it. If it gets neither for long, it takes a
 * short quantum by itself, so every job ends.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum ph_marker_process_kind {
    PH_MARKER_SHARES_MEMORY, /* it can be killed at any moment, so its job may take no lock */
    PH_MARKER_COPIES_MEMORY, /* as after fork; start it inside ph_call_on_unscanned_stack */
};

typedef void ph_marker_process_job(void *context);

enum ph_marker_process_state {
    PH_MARKER_ABSENT,
    PH_MARKER_BUSY,
    PH_MARKER_DONE,    /* all that the job wrote can be read */
    PH_MARKER_LOST,    /* the process ended before its job was done */
    PH_MARKER_FAULTED, /* likewise, since a load faulted */
};

struct ph_marker_process_budget {
    size_t idle_processors;     /* to use at any time */
    size_t assisted_processors; /* to use during a donation */
    uint64_t own_quantum;       /* the time to take when there has been neither for long */
};

/* The program calls these, with the collector's lock. */

/* Stops the last process and starts another. False if the system refuses. */
bool ph_marker_process_start(enum ph_marker_process_kind kind, ph_marker_process_job *job,
                             void *context);

/* Sets the budget of the current process and of later ones. */
void ph_marker_process_set_budget(struct ph_marker_process_budget budget);

enum ph_marker_process_state ph_marker_process_poll(void);

/*
 * Donates this thread's processor by sleeping until a time on ph_now's clock. May return early. If
 * it `will_repeat` that at once, the workers only yield to it meanwhile, and do not end their pass.
 */
void ph_marker_process_donate(uint64_t until, bool will_repeat);

/* Tells the process to end, without a system call. */
void ph_marker_process_abandon(void);

/* Tells the process to end, and waits until it has. */
void ph_marker_process_stop(void);

/* Waits for the exit of a process that shares the memory and has done its job. */
void ph_marker_process_await_exit(void);

/* Forgets the parent's marker process in a forked child, but not one that the child has started. */
void ph_marker_process_forked(void);

/* Returns the id of the process, or 0 if there is none that has yet to be waited for. */
int ph_marker_process_id(void);

/* Returns the processor time that all marker processes have used. */
uint64_t ph_marker_process_time(void);

/* Returns the time that all marker processes have lost by yielding to other tasks. */
uint64_t ph_marker_process_time_lost(void);

/* The job calls one of these every few dozen microseconds. Either may end the process. */

/* Returns how many threads the budget allows at this moment. */
size_t ph_marker_process_worker_limit(void);

/* Waits until the budget allows a thread to work. */
void ph_marker_process_yield(void);
