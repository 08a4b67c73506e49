/*
 * The background thread, which runs periodic jobs for a program that may be asleep. It exists only
 * if start-up added a job.
 *
 * The thread blocks every signal, and a forked child gets one of its own. It is a pthread, so
 * setuid applies to it as well. It never keeps alive a process whose own threads have all ended.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* Set `run` and `interval`, and zero the rest. A job is never destroyed. */
struct ph_background_job {
    void (*run)(void);
    uint64_t interval; /* 0: only on request */

    uint64_t due;
    atomic_bool is_requested;
    struct ph_background_job *next;
};

/* Adds a job. Call it at start-up, before ph_background_start. */
void ph_background_add(struct ph_background_job *job);

/*
 * Starts the thread if there is a job, as the last step of start-up. If that returns true, a forked
 * child must call ph_background_restart. Both may call malloc, and print a warning on failure.
 */
bool ph_background_start(void);
void ph_background_restart(void);

/* Has a job run soon. A signal handler may call this. */
void ph_background_request(struct ph_background_job *job);

/*
 * Starts a second thread for work that would delay the jobs, which a forked child does not get.
 * `run` must return once ph_only_background_threads_remain. Returns 0 or an errno value.
 */
int ph_background_spawn(void (*run)(void));
bool ph_only_background_threads_remain(void);

/* From within a running job: sets its interval, counted from now. */
void ph_background_set_interval(struct ph_background_job *job, uint64_t interval);
