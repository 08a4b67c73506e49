/*
 * The one thread that does chores for a program that may be asleep. It exists only if start-up was
 * given a chore.
 *
 * It blocks every signal, and a forked child gets one of its own. libc knows of it, so it gives up
 * privileges along with the others. It never keeps alive a process whose own threads have ended.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* Set the first two fields and zero the rest. It is never destroyed. */
struct ph_background_job {
    void (*run)(void);
    uint64_t interval; /* 0: only on request */

    uint64_t due;
    atomic_bool is_requested;
    struct ph_background_job *next;
};

/* At start-up, before ph_background_start. */
void ph_background_add(struct ph_background_job *chore);

/*
 * Last of all at start-up. If the first returns true, a forked child needs the second. Both may
 * call malloc, and say so in one line if the thread cannot be had.
 */
bool ph_background_start(void);
void ph_background_restart(void);

/* Has a chore done soon. A signal handler may call it. */
void ph_background_request(struct ph_background_job *chore);

/*
 * A second such thread, at any time, for work that would hold the chores up. Returns 0 or an errno
 * value. It must end once the next function is true, and a forked child does not have it.
 */
int ph_background_spawn(void *(*body)(void *), void *argument);
bool ph_only_background_threads_remain(void);

/* For a chore that is running: gives it another interval, which starts now. */
void ph_background_set_interval(struct ph_background_job *chore, uint64_t interval);

/* Each of our threads calls this first. By it, holdings.c knows that none has a queued signal. */
void ph_background_mark_thread(void);
