/* Tests that stop threads are skipped where the system forbids ptrace. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

static inline bool may_trace(void) {
    const pid_t child = fork();
    if (child == 0)
        for (;;)
            pause();
    const bool allowed = ptrace(PTRACE_SEIZE, child, 0, 0) == 0;
    if (child < 0 || kill(child, SIGKILL) != 0 || waitpid(child, NULL, 0) != child)
        abort();
    return allowed;
}

/* Whether a tracer can read a thread's queued signals, which gVisor does not allow. */
static inline bool shows_signals(void) {
    const pid_t child = fork();
    if (child == 0)
        _exit(ptrace(PTRACE_TRACEME, 0, 0, 0) == 0 && raise(SIGSTOP) == 0);
    int status;
    if (child < 0 || waitpid(child, &status, 0) != child)
        abort();
    if (!WIFSTOPPED(status))
        return false;
    const bool shows =
        ptrace(PTRACE_PEEKSIGINFO, child, &(struct __ptrace_peeksiginfo_args){0}, NULL) == 0;
    if (kill(child, SIGKILL) != 0 || waitpid(child, NULL, 0) != child)
        abort();
    return shows;
}
