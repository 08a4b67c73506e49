/* phalloc report */
#include "cli/report/report.h"

#include "cli/common/command.h"

#include <err.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *output_path;
static long pid;
static size_t depth = 3;

static bool is_same_file(const char *a, const char *b) {
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

/* Returns whether a file starts like JSON, a byte order mark or gzip, as inputs do. */
static bool looks_like_input(const char *path) {
    struct stat status;
    FILE *file = stat(path, &status) == 0 && S_ISREG(status.st_mode) ? fopen(path, "re") : NULL;
    if (!file)
        return false;
    const int first = getc(file);
    (void)fclose(file);
    return first == '{' || first == 0xef || first == 0x1f;
}

static int write_page(char **paths) {
    if (!output_path && isatty(STDOUT_FILENO))
        usage_error("name the page with --output, or redirect it");
    static struct inputs inputs;
    for (; *paths; paths++) {
        if (output_path && is_same_file(*paths, output_path))
            usage_error("the page would overwrite %s", *paths);
        read_input(&inputs, *paths);
    }
    if (output_path && looks_like_input(output_path))
        usage_error("the page would overwrite %s, which looks like statistics or a profile",
                    output_path);
    const struct history *history = log_choose(&inputs.statistics, pid);
    if (pid && !history)
        errx(EXIT_FAILURE, "there are no statistics of process %ld", pid);
    if (output_path && !freopen(output_path, "we", stdout))
        err(EXIT_FAILURE, "cannot write %s", output_path);

    print_head(history ? history->program : basename(inputs.profile_path));
    if (history)
        print_history(history);
    if (inputs.profile_path)
        print_sites(&inputs.profile, depth);
    print_processes(&inputs.statistics);
    print("</html>\n");
    return EXIT_SUCCESS;
}

static void take_pid(const char *argument) {
    pid = number_argument("pid", argument, 1, INT_MAX);
}

static void take_depth(const char *argument) {
    depth = (size_t)number_argument("depth", argument, 1, MAX_FRAMES);
}

const struct command report_command = {
    .name = "report",
    .summary = "Turn statistics and a heap profile into one HTML page",
    .description =
        "The page shows memory over time, the size classes, the collector's pauses and the top "
        "allocation sites. It needs no other file, and has no script.\n\n"
        "Each FILE is a log or a report of statistics in JSON, or a heap profile, and may be "
        "compressed with gzip; - is standard input. Of several processes, the page shows the "
        "largest of the latest run.",
    .example =
        "phalloc run --stats-file heap.jsonl --interval 1s --profile heap.pb.gz -- ./server\n"
        "phalloc report -o heap.html heap.jsonl heap.pb.gz",
    .flags =
        (const struct flag[]){{"output", 'o', "FILE", "Write the page here, not to standard output",
                               .value = &output_path},
                              {"pid", .argument = "ID", .meaning = "Show this process's statistics",
                               .take = take_pid},
                              {"depth", .argument = "N",
                               .meaning = "Tell sites apart by this many calls (3)",
                               .take = take_depth},
                              {0}},
    .operands = "FILE...",
    .min_operands = 1,
    .max_operands = ANY_NUMBER,
    .run = write_page,
};
