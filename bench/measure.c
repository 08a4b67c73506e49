/* Runs a command under an allocator with the runner of `phalloc compare`, which the Python
 * scheduler is too large to call by itself (cli/common/measure.h).
 *
 * The command keeps standard output. The last line of standard error is "SECONDS PEAK_BYTES": the
 * mean time of the spawns and the highest of their peaks. */

#include "cli/common/measure.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* Far beyond any workload: only a hung allocator gets there. */
enum { TIME_LIMIT_SECONDS = 120 };

int main(int argc, char **argv) {
    long spawns = argc > 3 ? strtol(argv[1], NULL, 10) : 0;
    if (spawns < 1)
        errx(EXIT_FAILURE, "usage: measure SPAWNS LIBRARY COMMAND...  (LIBRARY may be empty)");
    const struct trial trial = {.command = argv + 3,
                                .preload = argv[2],
                                .streams = {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO},
                                .time_limit = TIME_LIMIT_SECONDS};

    double seconds = 0;
    size_t peak_bytes = 0;
    for (long spawn = 0; spawn < spawns; spawn++) {
        const struct measurement run = measure(&trial);
        if (run.status != 0)
            errx(EXIT_FAILURE, "%s: %s", trial.command[0], ending_of(run.status).text);
        seconds += run.seconds;
        peak_bytes = run.peak_bytes > peak_bytes ? run.peak_bytes : peak_bytes;
    }
    int written = fprintf(stderr, "\n%.9f %zu\n", seconds / (double)spawns, peak_bytes);
    return written < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
