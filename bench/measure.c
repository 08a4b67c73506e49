/* Runs a command under an allocator and reports its time and peak resident memory.
 *
 * The kernel starts a child's peak at the size of the process that spawned it, so the spawner has
 * to be smaller than anything measured. This one is; the Python runner is not.
 *
 * The command keeps standard output. The last line of standard error is "SECONDS PEAK_BYTES": the
 * mean time of the spawns and the highest of their peaks. */

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* Far beyond any workload: only a hung allocator gets there. */
enum { TIME_LIMIT_SECONDS = 120 };

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void run_to_success(char **command) {
    pid_t child = fork();
    if (child == 0) {
        alarm(TIME_LIMIT_SECONDS);
        execvp(command[0], command);
        err(EXIT_FAILURE, "%s", command[0]);
    }
    int status;
    if (child < 0 || waitpid(child, &status, 0) < 0)
        err(EXIT_FAILURE, "cannot run %s", command[0]);
    if (WIFSIGNALED(status))
        errx(EXIT_FAILURE, "%s: %s", command[0], strsignal(WTERMSIG(status)));
    if (WEXITSTATUS(status) != 0)
        errx(EXIT_FAILURE, "%s: exit status %d", command[0], WEXITSTATUS(status));
}

int main(int argc, char **argv) {
    long spawns = argc > 3 ? strtol(argv[1], NULL, 10) : 0;
    if (spawns < 1)
        errx(EXIT_FAILURE, "usage: measure SPAWNS LIBRARY COMMAND...  (LIBRARY may be empty)");
    if (argv[2][0] != '\0')
        setenv("LD_PRELOAD", argv[2], 1);

    double start = now();
    for (long spawn = 0; spawn < spawns; spawn++)
        run_to_success(argv + 3);
    double seconds = (now() - start) / (double)spawns;

    struct rusage usage;
    getrusage(RUSAGE_CHILDREN, &usage);
    int written = fprintf(stderr, "\n%.9f %ld\n", seconds, usage.ru_maxrss * 1024);
    return written < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
