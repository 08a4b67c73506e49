#include "cli/common/measure.h"

#include "cli/common/command.h"

#include <err.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

double seconds_on(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

void execute(const char *binary, char *const *command) {
    if (binary)
        execv(binary, command);
    else
        execvp(command[0], command);
    const int status = errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
    warn("cannot run %s", command[0]);
    _exit(status);
}

static _Noreturn void start(const struct trial *trial) {
    for (int stream = 0; stream < (int)COUNT(trial->streams); stream++)
        if (trial->streams[stream] != stream && dup2(trial->streams[stream], stream) < 0)
            _exit(EXIT_CANNOT_RUN);
    alarm(trial->time_limit);
    execute(trial->binary, trial->command);
}

struct started_trial start_trial(const struct trial *trial) {
    if ((*trial->preload ? setenv("LD_PRELOAD", trial->preload, true) : unsetenv("LD_PRELOAD")) !=
        0)
        err(EXIT_FAILURE, "cannot set LD_PRELOAD");
    /* Our parent may have left SIGCHLD ignored, and then a child leaves nothing to wait for. */
    (void)signal(SIGCHLD, SIG_DFL);

    const double start_time = seconds_on(CLOCK_MONOTONIC);
    const pid_t child = fork();
    if (child == 0)
        start(trial);
    if (child < 0)
        err(EXIT_FAILURE, "cannot run %s", trial->command[0]);
    return (struct started_trial){child, start_time};
}

struct measurement measure(const struct trial *trial) {
    const struct started_trial child = start_trial(trial);
    int status;
    struct rusage usage;
    if (wait4(child.id, &status, 0, &usage) < 0)
        err(EXIT_FAILURE, "cannot run %s", trial->command[0]);
    return (struct measurement){seconds_on(CLOCK_MONOTONIC) - child.start_time,
                                (size_t)usage.ru_maxrss * 1024, status};
}

struct ending ending_of(int status) {
    struct ending ending;
    if (WIFSIGNALED(status))
        (void)snprintf(ending.text, sizeof ending.text, "%s", strsignal(WTERMSIG(status)));
    else
        (void)snprintf(ending.text, sizeof ending.text, "exit status %d", WEXITSTATUS(status));
    return ending;
}
