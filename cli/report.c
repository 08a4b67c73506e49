/* phalloc report */
#include "cli/report.h"

#include "cli/commands.h"

#include <err.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

static const char *output_path;
static long pid;
static size_t depth = 3;

static struct log statistics;
static struct profile profile;
static const char *profile_path;

/* zlib reads a file that is not compressed as it is. */
static ssize_t read_through_zlib(void *file, char *buffer, size_t size) {
    const int length = gzread(file, buffer, (unsigned)(size < INT_MAX ? size : INT_MAX));
    int status = Z_OK;
    gzerror(file, &status);
    if (status != Z_OK && status != Z_ERRNO)
        errno = EBADMSG;
    return status == Z_OK ? length : -1;
}

static void check_reading(FILE *stream, const char *path) {
    if (ferror(stream) && errno == EBADMSG)
        errx(EXIT_FAILURE, "%s is damaged or cut short", path);
    if (ferror(stream))
        err(EXIT_FAILURE, "cannot read %s", path);
}

/* A report is one line of a log, or else runs from a line that is "{" to one that is "}". */
static void read_statistics(FILE *stream, const char *path) {
    char *line = NULL, *text = NULL;
    size_t good = 0, bad = 0;
    for (size_t size = 0; getline(&line, &size, stream) > 0;) {
        const bool goes_on = text ? line[0] != '}' : strcmp(line, "{\n") == 0;
        append(&text, "%s", line);
        if (goes_on)
            continue;
        ++*(log_add(&statistics, text) ? &good : &bad);
        free(text);
        text = NULL;
    }
    check_reading(stream, path);
    bad += text != NULL;
    free(line);
    free(text);
    if (good == 0)
        errx(EXIT_FAILURE, "%s holds no report of phalloc's statistics", path);
    if (bad > 0)
        warnx("%s: skipping %zu of %zu reports, which cannot be read", path, bad, good + bad);
}

static void read_profile(FILE *stream, const char *path) {
    char *bytes = NULL;
    size_t size = 0;
    for (int byte; (byte = getc(stream)) != EOF;)
        *PUSH(bytes, size) = (char)byte;
    check_reading(stream, path);
    struct profile read = {0};
    if (!profile_read(&read, bytes, size))
        errx(EXIT_FAILURE, "%s is neither a heap profile nor statistics in JSON", path);
    if (profile_path)
        errx(EXIT_FAILURE, "%s is a second profile; pprof -proto can merge it with %s", path,
             profile_path);
    profile = read;
    profile_path = path;
    free(bytes);
}

static bool is_same_file(const char *a, const char *b) {
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

/* Whether a file starts as JSON or gzip does: then --output has probably been given an input. */
static bool looks_like_input(const char *path) {
    struct stat status;
    FILE *file = stat(path, &status) == 0 && S_ISREG(status.st_mode) ? fopen(path, "re") : NULL;
    if (!file)
        return false;
    const int first = getc(file);
    (void)fclose(file);
    return first == '{' || first == '\x1f';
}

static void read_input(const char *path) {
    if (output_path && is_same_file(path, output_path))
        usage_error("the page would overwrite %s", path);
    gzFile file = strcmp(path, "-") == 0 ? gzdopen(STDIN_FILENO, "r") : gzopen(path, "re");
    if (!file)
        err(EXIT_FAILURE, "cannot open %s", path);
    FILE *stream = need(fopencookie(file, "r", (cookie_io_functions_t){.read = read_through_zlib}));
    const int first = ungetc(getc(stream), stream);
    check_reading(stream, path);
    (first == '{' ? read_statistics : read_profile)(stream, path);
    (void)fclose(stream);
    gzclose(file);
}

static int write_page(char **paths) {
    if (!output_path && isatty(STDOUT_FILENO))
        usage_error("name the page with --output, or redirect it");
    for (; *paths; paths++)
        read_input(*paths);
    if (output_path && looks_like_input(output_path))
        usage_error("the page would overwrite %s, which looks like statistics or a profile",
                    output_path);
    const struct history *history = log_choose(&statistics, pid);
    if (pid && !history)
        errx(EXIT_FAILURE, "there are no statistics of process %ld", pid);
    if (output_path && !freopen(output_path, "we", stdout))
        err(EXIT_FAILURE, "cannot write %s", output_path);

    print_head(history ? history->program : basename(profile_path));
    if (history)
        print_history(history);
    if (profile_path)
        print_sites(&profile, depth);
    print_processes(&statistics);
    print("</html>\n");
    return EXIT_SUCCESS;
}

static void take_pid(const char *argument) {
    pid = number_argument("pid", argument, 1, INT_MAX);
}

static void take_depth(const char *argument) {
    depth = (size_t)number_argument("depth", argument, 1, MOST_FRAMES);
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
    .least_operands = 1,
    .most_operands = ANY_NUMBER,
    .run = write_page,
};
