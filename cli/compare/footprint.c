#include "cli/compare/footprint.h"

#include "cli/common/print.h"
#include "cli/compare/process_tree.h"
#include "cli/compare/timeline.h"

#include <err.h>
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

/* The pause between readings grows with the run, so that short runs and long ones have enough. */
#define MIN_PAUSE_SECONDS 0.002
#define MAX_PAUSE_SECONDS 0.05
#define PAUSE_SHARE_OF_RUN 0.02
/* Reading takes at most a tenth of the time, so that a large program keeps its usual course. */
#define PAUSE_PER_READING_SECOND 9

static void pause_after_reading(double run_seconds, double reading_seconds) {
    const double usual =
        fmin(fmax(run_seconds * PAUSE_SHARE_OF_RUN, MIN_PAUSE_SECONDS), MAX_PAUSE_SECONDS);
    double whole;
    const double fraction = modf(fmax(usual, reading_seconds * PAUSE_PER_READING_SECOND), &whole);
    nanosleep(&(struct timespec){(time_t)whole, (long)(fraction * 1e9)}, NULL);
}

/* Also reaps the orphans, because a program may wait for one of those to disappear. */
static bool has_ended(pid_t program, int *status) {
    for (pid_t ended; (ended = waitpid(-1, status, WNOHANG)) > 0;)
        if (ended == program)
            return true;
    return false;
}

static struct footprint sample(const struct trial *trial) {
    struct footprint footprint = {.mean_bytes = NAN, .idle_bytes = NAN};
    struct reading *readings = NULL;
    size_t count = 0;
    struct process_tree tree = open_process_tree();
    const struct started_trial program = start_trial(trial);
    while (!has_ended(program.id, &footprint.status)) {
        const double seconds = seconds_on(CLOCK_MONOTONIC) - program.start_time,
                     spent = seconds_on(CLOCK_PROCESS_CPUTIME_ID);
        const struct tree_usage usage = read_process_tree(&tree);
        footprint.is_denied |= usage.is_denied;
        /* There is no memory once the program is exiting, or where /proc does not report any. */
        if (usage.bytes > 0) {
            readings = need(reallocarray(readings, count + 1, sizeof *readings));
            readings[count++] = (struct reading){seconds, usage.bytes, usage.processor_seconds};
        }
        pause_after_reading(seconds, seconds_on(CLOCK_PROCESS_CPUTIME_ID) - spent);
    }
    if (!footprint.is_denied) {
        footprint.mean_bytes = mean_bytes(readings, count);
        footprint.idle_bytes = idle_bytes(readings, count);
    }
    free(readings);
    close_process_tree(&tree);
    return footprint;
}

/* Each run has a sampling process of its own, so that what it leaves running counts in no other. */
struct footprint measure_footprint(const struct trial *trial) {
    struct footprint *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    (void)signal(SIGCHLD, SIG_DFL);
    const pid_t sampler = shared == MAP_FAILED ? -1 : fork();
    if (sampler == 0) {
        *shared = sample(trial);
        _exit(EXIT_SUCCESS);
    }
    int status;
    if (sampler < 0 || waitpid(sampler, &status, 0) < 0)
        err(EXIT_FAILURE, "cannot run %s", trial->command[0]);
    if (status != 0)
        errx(EXIT_FAILURE, "cannot sample the memory of %s: %s", trial->command[0],
             ending_of(status).text);
    const struct footprint footprint = *shared;
    munmap(shared, sizeof *shared);
    return footprint;
}
