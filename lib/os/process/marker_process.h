/*
 * The deputy: a helper process that does one job while the program runs. There is one at a time.
 *
 * It is a process and not a thread so that the program's threads, descriptors and signal handlers
 * stay the program's own: a load that faults ends the deputy and nothing else. It raises no
 * SIGCHLD, a plain wait does not see it, and it ends soon after its parent.
 *
 * It works on the processors that it is told are spare, where it gives way to any other task, and
 * on more while a thread of the program lends it time. Left with neither for long, it takes a
 * little, so every job ends. A thread that waits for it brings it to its own processor if need be.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum ph_marker_process_kind {
    PH_MARKER_SHARES_MEMORY, /* has our memory. It can be killed at any moment, so may take no lock
                              */
    PH_MARKER_COPIES_MEMORY, /* has a copy, as after fork. Start it inside ph_call_on_pause_stack */
};

typedef void ph_marker_process_job(void *context);

enum ph_marker_process_state {
    PH_MARKER_ABSENT,
    PH_MARKER_BUSY,
    PH_MARKER_DONE, /* all that it wrote can be read */
    PH_MARKER_LOST, /* it ended, or has been ended, before it was done */
};

/* The program's side, with the collector's lock. */

/* Dismisses the last one first. False if the system refuses. */
bool ph_marker_process_start(enum ph_marker_process_kind kind, ph_marker_process_job *job,
                             void *context);

struct ph_marker_process_budget {
    size_t spare, when_lent; /* numbers of processors */
    uint64_t turn;           /* what it takes by itself */
};

/* They hold for later deputies too. */
void ph_marker_process_set_budget(struct ph_marker_process_budget terms);

enum ph_marker_process_state ph_marker_process_poll(void);

/* Sleeps until that time on ph_now's clock, unless the job ends sooner. It may return early. */
void ph_marker_process_donate(uint64_t until);

/* Returns when there is no deputy. */
void ph_marker_process_stop(void);

/* If a deputy that shares the memory is done, returns when it has ended. */
void ph_marker_process_await_exit(void);

/* Tells it to end, and makes no system call. */
void ph_marker_process_abandon(void);

/* In a forked child, which may have started one of its own by now: forgets the parent's. */
void ph_marker_process_forked(void);

/* The processor time that all deputies have used. */
uint64_t ph_marker_process_time(void);

/* The time that their tasks have lost by giving way. */
uint64_t ph_marker_process_time_lost(void);

/* The deputy's side. Any of these may end it. */

/* How many tasks may work at this moment. Ask every few dozen microseconds. */
size_t ph_marker_process_worker_limit(void);

/* Returns when one may. */
void ph_marker_process_yield(void);
