/* Follows one traced thread from the request to stop until it has stopped. It runs in the tracer.
 */
#pragma once

#include "lib/os/stop/restart.h"

enum ph_stop_state { PH_STOP_REQUESTED, PH_STOP_DONE, PH_STOP_THREAD_GONE };

/*
 * A client of a FUSE server whose call is aborted by the stop makes it again, under PTRACE_SYSCALL,
 * and counts as stopped only when that has returned. Frequent stops could otherwise abort it for
 * ever.
 */
enum ph_repeat { PH_REPEAT_NO, PH_REPEAT_IF_ABORTED, PH_REPEAT_ENTERING, PH_REPEAT_LEAVING };

struct ph_seized_thread {
    enum ph_stop_state hold;
    bool is_client; /* it has been seen to wait for a FUSE server */
    enum ph_repeat repeat;
    struct ph_syscall request; /* the call to repeat */
    struct ph_tracee tracee;
    struct ph_restart restart;
};

/* Once, before the next function. */
void ph_reset_sigchld(void);

/* Sleeps until a thread stops or ends. False if none did for a while. */
bool ph_await_sigchld(uint64_t nanoseconds);

/* Brings `hold` up to date, without waiting. */
void ph_poll_thread(struct ph_seized_thread *thread);

/* Waits without limit, for a thread that has nothing else to wait for. */
void ph_await_stop_forever(struct ph_seized_thread *thread);

/* Has a stopped thread take note of job control. It suits ph_threads_list. */
void ph_stop_again(void *unused, int id);
