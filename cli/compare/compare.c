/* phalloc compare: chooses the allocators, and runs the program under each in turn. */
#include "cli/common/command.h"
#include "cli/common/measure.h"
#include "cli/common/print.h"
#include "cli/common/program.h"
#include "cli/common/variables.h"
#include "cli/compare/comparison.h"
#include "cli/compare/footprint.h"
#include "cli/compare/noise.h"

#include <err.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* The significance test takes time in proportion to the square of the runs. */
enum { MAX_RUNS = 10000, SHOWN_ERROR_BYTES = 1024 };

static const char *runs_text = "10", *warmups_text = "1", *memory_runs_text, *only;
static bool lists, shows_output, ignores_status;
static struct allocators added;

/* Choosing. */

/* Takes NAME=LIBRARY, or a LIBRARY that is then named after its file. */
static void add_library(const char *argument) {
    const char *equals = strchr(argument, '='), *library = equals ? equals + 1 : argument;
    const char *stem = basename(library);
    stem += strncmp(stem, "lib", 3) == 0 ? 3 : 0;
    char *name = need(equals ? strndup(argument, (size_t)(equals - argument))
                             : strndup(stem, strcspn(stem, ".")));
    if (!*name || !*library)
        usage_error("--with takes LIBRARY or NAME=LIBRARY, not '%s'", argument);
    /* The program may change its directory, and the loader does not look in this one. */
    char *path = realpath(library, NULL);
    if (find_allocator(&added, name))
        usage_error("there is already an allocator called %s; use --with NAME=%s", name, library);
    if (!add_allocator(&added, name, path ? path : library))
        errx(EXIT_FAILURE, "%s is missing, or does not replace malloc when it is preloaded",
             library);
    free(path);
    free(name);
}

static void enter(struct comparison *comparison, const struct allocator *allocator) {
    for (size_t index = 0; index < comparison->count; index++) {
        const struct allocator *entered = comparison->contenders[index].allocator;
        if (entered == allocator)
            return;
        if (strcasecmp(entered->name, allocator->name) == 0)
            usage_error("there is already an allocator called %s; use --with NAME=%s",
                        allocator->name, allocator->preload);
    }
    struct contender *contender = &comparison->contenders[comparison->count++];
    contender->allocator = allocator;
    for (enum quantity quantity = 0; quantity < QUANTITIES; quantity++)
        if (runs_of(comparison, quantity) > 0)
            contender->samples[quantity] =
                need(calloc(runs_of(comparison, quantity), sizeof(double)));
}

static void enter_named(struct comparison *comparison, const struct allocators *installed) {
    char *names = need(strdup(only)), *rest = names;
    for (char *name; (name = strsep(&rest, ","));) {
        name += strspn(name, " ");
        const struct allocator *allocator = find_allocator(installed, name);
        if (allocator)
            enter(comparison, allocator);
        else if (!find_allocator(&added, name))
            usage_error("no allocator called '%s' is installed; --list names those that are", name);
    }
    free(names);
}

static void choose_contenders(struct comparison *comparison) {
    static struct allocators installed;
    installed = installed_allocators();
    comparison->contenders =
        need(calloc(installed.count + added.count, sizeof *comparison->contenders));
    for (size_t index = 0; index < (only ? 1 : installed.count); index++)
        enter(comparison, &installed.list[index]);
    if (only)
        enter_named(comparison, &installed);
    for (size_t index = 0; index < added.count; index++)
        enter(comparison, &added.list[index]);
}

static void list_contenders(const struct comparison *comparison) {
    json_t *list = as_json ? need(json_array()) : NULL;
    for (size_t index = 0; index < comparison->count; index++) {
        const struct allocator *allocator = comparison->contenders[index].allocator;
        if (list)
            json_array_append_new(list, allocator_json(allocator));
        else
            print("%-10s %s\n", allocator->name, allocator->file);
    }
    if (list)
        print_json(list);
}

/* Running. */

struct streams {
    int nothing;
    off_t input_start; /* negative unless our input is a file, which every run can then read */
    FILE *errors;      /* of the latest run */
};

static struct streams open_streams(void) {
    struct stat input;
    const bool is_file = fstat(STDIN_FILENO, &input) == 0 && S_ISREG(input.st_mode);
    const struct streams streams = {open("/dev/null", O_RDWR | O_CLOEXEC),
                                    is_file ? lseek(STDIN_FILENO, 0, SEEK_CUR) : -1, tmpfile()};
    if (streams.nothing < 0 || !streams.errors ||
        fcntl(fileno(streams.errors), F_SETFD, FD_CLOEXEC) != 0)
        err(EXIT_FAILURE, "cannot open a file for the program's output");
    return streams;
}

static void show_last_errors(int errors) {
    char text[SHOWN_ERROR_BYTES];
    const off_t size = lseek(errors, 0, SEEK_END);
    const ssize_t length =
        pread(errors, text, sizeof text, size > SHOWN_ERROR_BYTES ? size - SHOWN_ERROR_BYTES : 0);
    if (length > 0)
        print_to(stderr, "%.*s%s", (int)length, text, text[length - 1] == '\n' ? "" : "\n");
}

/* Each of these two makes one run, records its figures and returns its status from wait. */
typedef int run_function(const struct trial *trial, struct contender *contender, size_t run);

static int timed_run(const struct trial *trial, struct contender *contender, size_t run) {
    const struct measurement measured = measure(trial);
    contender->samples[SECONDS][run] = measured.seconds;
    contender->samples[PEAK_BYTES][run] = (double)measured.peak_bytes;
    return measured.status;
}

static int memory_run(const struct trial *trial, struct contender *contender, size_t run) {
    static bool has_warned;
    const struct footprint footprint = measure_footprint(trial);
    contender->samples[MEAN_BYTES][run] = footprint.mean_bytes;
    contender->samples[IDLE_BYTES][run] = footprint.idle_bytes;
    if (footprint.is_denied && !has_warned)
        warnx("cannot read the memory of %s: one of its processes is privileged or not dumpable",
              trial->command[0]);
    has_warned |= footprint.is_denied;
    return footprint.status;
}

static void take_sample(const struct comparison *comparison, struct contender *contender,
                        run_function *make_run, size_t run, const struct streams *streams) {
    const int errors = fileno(streams->errors);
    const bool has_input = streams->input_start >= 0;
    if (ftruncate(errors, 0) != 0 || lseek(errors, 0, SEEK_SET) < 0 ||
        (has_input && lseek(STDIN_FILENO, streams->input_start, SEEK_SET) < 0))
        err(EXIT_FAILURE, "cannot rewind the program's files");
    const struct trial trial = {.command = comparison->command,
                                .binary = comparison->binary,
                                .preload = contender->allocator->preload,
                                .streams = {has_input ? STDIN_FILENO : streams->nothing,
                                            shows_output ? STDERR_FILENO : streams->nothing,
                                            shows_output ? STDERR_FILENO : errors}};
    const int status = make_run(&trial, contender, run);
    if (status == 0 || (ignores_status && WIFEXITED(status)))
        return;

    contender->failure = need(strdup(ending_of(status).text));
    warnx("%s failed under %s: %s", comparison->command[0], contender->allocator->name,
          contender->failure);
    show_last_errors(errors);
    if (!*contender->allocator->preload)
        errx(EXIT_FAILURE, "it fails without any preload, so there is nothing to compare%s",
             WIFEXITED(status) ? "; see --ignore-status" : "");
}

/* Shows the round on a line that whatever comes next writes over. */
static void show_progress(size_t round, size_t rounds) {
    if (!isatty(STDERR_FILENO) || shows_output)
        return;
    print_to(stderr, "\033[K");
    if (round < rounds)
        print_to(stderr, "round %zu of %zu\r", round + 1, rounds);
}

static void run_rounds(const struct comparison *comparison, size_t warmups) {
    const struct streams streams = open_streams();
    const size_t timed_rounds = warmups + comparison->runs,
                 rounds = timed_rounds + comparison->memory_runs, count = comparison->count;
    for (size_t round = 0; round < rounds; round++) {
        show_progress(round, rounds);
        const bool is_timed = round < timed_rounds;
        const size_t run = round < warmups ? 0 : round - (is_timed ? warmups : timed_rounds);
        /* A run is affected by the one before. So the order rotates, and reverses too. */
        for (size_t turn = 0; turn < count; turn++) {
            struct contender *next =
                &comparison->contenders[(1 + round + (round % 2 ? count - turn : turn)) % count];
            if (!next->failure)
                take_sample(comparison, next, is_timed ? timed_run : memory_run, run, &streams);
        }
    }
    show_progress(rounds, rounds);

    int unread = 0;
    if (streams.input_start < 0 && !isatty(STDIN_FILENO) &&
        ioctl(STDIN_FILENO, FIONREAD, &unread) == 0 && unread > 0)
        warnx("the program got no input: a pipe cannot be read again for each run, but a file can");
    close(streams.nothing);
    (void)fclose(streams.errors);
}

/* By default there are no more than it takes to tell a difference from noise. */
static size_t choose_memory_runs(size_t runs) {
    if (memory_runs_text)
        return (size_t)number_argument("memory-runs", memory_runs_text, 0, MAX_RUNS);
    return runs < MIN_SIGNIFICANT_RUNS ? runs : MIN_SIGNIFICANT_RUNS;
}

static int compare(char **command) {
    static struct comparison comparison;
    comparison.command = command;
    comparison.runs = (size_t)number_argument("runs", runs_text, 1, MAX_RUNS);
    comparison.memory_runs = choose_memory_runs(comparison.runs);
    const size_t warmups = (size_t)number_argument("warmups", warmups_text, 0, MAX_RUNS);
    if (!command[0] && !lists)
        usage_error("expected a program to run");
    choose_contenders(&comparison);
    if (lists) {
        list_contenders(&comparison);
        return EXIT_SUCCESS;
    }

    const char *preload = getenv("LD_PRELOAD");
    if (preload && *preload)
        warnx("leaving out LD_PRELOAD=%s, so that each allocator is the only one", preload);
    /* The runs would warn of bad variables too, but their output is dropped. */
    warn_of_bad_variables();
    resolve_output_paths();
    const struct program program = examine_program(command[0]);
    comparison.binary = program.binary;
    if (program.has_phalloc)
        warnx("%s has phalloc linked in, so every run uses phalloc", comparison.binary);
    run_rounds(&comparison, warmups);
    if (as_json)
        print_json(comparison_json(&comparison));
    else
        print_comparison(&comparison);
    for (size_t index = 0; index < comparison.count; index++)
        if (comparison.contenders[index].failure)
            return EXIT_FAILURE;
    return EXIT_SUCCESS;
}

const struct command compare_command = {
    .name = "compare",
    .summary = "Measure time and memory under phalloc and other allocators",
    .description =
        "Runs PROGRAM again and again under phalloc, glibc and every other allocator that is "
        "installed, taking them in turns. Prints the median and range of its time and of its peak, "
        "mean and idle memory, and says which differences are within the noise.\n\n"
        "The peak is the resident memory of the largest process. Mean and idle memory are the "
        "proportional set size (PSS) of all the program's processes together, sampled in further "
        "runs that are not timed. The mean is weighted by time. Idle memory is the median over the "
        "last half second in which they used under 5% of one processor. A figure is absent if a "
        "run was too short to sample, or never idle.\n\n"
        "The program must end by itself, and be safe to repeat. Its output is dropped. Its input "
        "is empty, unless that comes from a file. PHALLOC_ variables are passed on. The status "
        "is 1 if it failed under any allocator.",
    .example = "phalloc compare -- jq -S . large.json\n"
               "phalloc compare --runs 30 --only glibc --with ./libmine.so -- ./job",
    .flags =
        (const struct flag[]){
            {"runs", 'r', "N", "Runs to time under each allocator (10)", .value = &runs_text},
            {"warmups", 0, "N", "Runs to discard before those (1)", .value = &warmups_text},
            {"memory-runs", 0, "N", "Further runs for mean and idle memory (as --runs, up to 6)",
             .value = &memory_runs_text},
            {"only", 0, "NAME,...", "Compare phalloc with only these installed allocators",
             .value = &only},
            {"with", 0, "[NAME=]FILE", "Add a library that replaces malloc; may be repeated",
             .take = add_library},
            {"list", .meaning = "Name the allocators, and run nothing", .is_set = &lists},
            {"ignore-status", .meaning = "Measure a run whatever its exit status",
             .is_set = &ignores_status},
            {"show-output", .meaning = "Send the program's output to standard error",
             .is_set = &shows_output},
            {"json", .meaning = "Print JSON, with every sample", .is_set = &as_json},
            {0}},
    .operands = "[--] PROGRAM [ARGUMENT...]",
    .max_operands = ANY_NUMBER,
    .takes_program = true,
    .run = compare,
};
