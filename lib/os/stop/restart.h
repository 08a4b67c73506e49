/*
 * Hides a stop from a thread that was waiting in a system call.
 *
 * The kernel restarts most calls by itself. Some fail with EINTR: those that signal(7) lists, and
 * any that a FUSE server or a driver gives up. A blocking transfer that has begun returns a short
 * count. These are made again, or for the rest.
 *
 * The kernel does not say how long a call has waited. So its time is counted afresh from the first
 * stop, and not again: it never ends early, and ends however frequent the stops are. A socket's
 * timeout is not an argument that could be shortened, so the first stop past the deadline ends it.
 *
 * On aarch64 only some calls can be known with certainty. The others are left as the stop left
 * them.
 */
#pragma once

#include "lib/os/stop/trampoline.h"

struct ph_restart {
    const struct ph_restart_rule *rule; /* NULL: there is nothing to do */
    struct ph_interrupted_call from;
    struct ph_trampoline_frame detour;

    /* About the call's descriptor. */
    bool is_socket;
    uint64_t socket_timeout; /* or 0 */
    long timeout_result;
};

/* In the tracer, once the thread has stopped. */
void ph_restart_find(struct ph_restart *restart, const struct ph_tracee *tracee);

/* Then in the caller, which has the program's descriptors. */
void ph_restart_inspect(struct ph_restart *restart);

/* In the tracer, just before the thread goes on. */
void ph_restart_apply(struct ph_restart *restart, struct ph_tracee *tracee, uint64_t stop_time);

/*
 * In the tracer, in place of all three steps: has a call that failed with EINTR made again as it
 * was. False if there is none, or if `only` is not NULL and is another call.
 */
bool ph_restart_at_once(struct ph_tracee *tracee, const struct ph_syscall *only);
