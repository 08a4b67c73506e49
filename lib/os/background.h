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
struct ph_chore {
    void (*run)(void);
    uint64_t interval; /* 0: only on request */

    uint64_t due;
    atomic_bool is_requested;
    struct ph_chore *next;
};

/* At start-up, before ph_background_start. */
void ph_background_add(struct ph_chore *chore);

/*
 * Last of all at start-up. If the first returns true, a forked child needs the second. Both may
 * call malloc, and say so in one line if the thread cannot be had.
 */
bool ph_background_start(void);
void ph_background_restart(void);

/* Has a chore done soon. A signal handler may call it. */
void ph_background_request(struct ph_chore *chore);

/*
 * A second such thread, at any time, for work that would hold the chores up. Returns 0 or an errno
 * value. It must end once the next function is true, and a forked child does not have it.
 */
int ph_background_start_another(void *(*body)(void *), void *argument);
bool ph_background_is_all_that_is_left(void);

/* For a chore that is running: gives it another interval, which starts now. */
void ph_background_repeat(struct ph_chore *chore, uint64_t interval);

/* Each of our threads calls this first. By it, holdings.c knows that none has a queued signal. */
void ph_background_mark_thread(void);
