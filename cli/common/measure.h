/*
 * Runs a command once under an allocator, and measures its time and peak resident memory. Both
 * `phalloc compare` and the benchmarks use this, so it needs only libc.
 *
 * The kernel starts a child's peak at the private memory of the process that forked it. So a caller
 * has to stay smaller than anything that it measures.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>
#include <time.h>

struct trial {
    char *const *command;
    const char *binary;  /* as for execute */
    const char *preload; /* all of LD_PRELOAD; empty for the C library's malloc */
    int streams[3];      /* its standard input, output and error */
    unsigned time_limit; /* in seconds, after which it gets SIGALRM; or 0 */
};

struct measurement {
    double seconds;
    size_t peak_bytes; /* of the largest among the process and those that it waited for */
    int status;        /* from wait */
};

/* Runs one trial, and leaves LD_PRELOAD changed. Exits if no child can be started. */
struct measurement measure(const struct trial *trial);

/* The first half of measure, for a caller that waits for the child by itself. */
struct started_trial {
    pid_t id;
    double start_time; /* on CLOCK_MONOTONIC */
};
struct started_trial start_trial(const struct trial *trial);

double seconds_on(clockid_t clock);

/* Says how a process ended, as in "exit status 3". Use it as ending_of(status).text. */
struct ending {
    char text[64];
};
struct ending ending_of(int status);

/*
 * Replaces this process, or says why not and exits as a shell would. `binary` is the program's
 * path, or NULL to search PATH and take a file that the kernel refuses for a shell script.
 */
_Noreturn void execute(const char *binary, char *const *command);
