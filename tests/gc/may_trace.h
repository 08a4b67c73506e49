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
