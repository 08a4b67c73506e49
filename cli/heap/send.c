/* phalloc heap send, and phalloc heap sums */
#include "cli/heap/heap.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

/*
 * An idle follower sends an empty increment this often, so each end notices if the other is gone.
 */
#define HEARTBEAT PH_SECOND

static const char *base, *since, *saved_sums;
static bool follows;
static volatile sig_atomic_t is_ending;
static struct ph_channel stream = {.output = STDOUT_FILENO}, sums;

static void check_output(void) {
    if (isatty(STDOUT_FILENO))
        usage_error("the output is not for a terminal: send it to a pipe or a file");
    (void)signal(SIGPIPE, SIG_IGN);
}

static void read_base(void) {
    const bool is_input = strcmp(base, "-") == 0;
    sums.input = is_input ? STDIN_FILENO : open(base, O_RDONLY | O_CLOEXEC);
    if (sums.input < 0)
        err(EXIT_FAILURE, "%s", base);
    must(ph_tool_read_sums(&sums, is_input ? "standard input" : base));
}

/* Only an earlier list of sums may be replaced: a slip of the hand could name a heap. */
static void check_saved_sums(void) {
    sums.input = open(saved_sums, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (sums.input < 0 && errno != ENOENT)
        err(EXIT_FAILURE, "%s", saved_sums);
    struct stat status;
    if (sums.input >= 0 && (fstat(sums.input, &status) != 0 || !S_ISREG(status.st_mode) ||
                            (status.st_size && !ph_tool_has_sums(&sums))))
        errx(EXIT_FAILURE, "%s: it is not a list of sums, and so is not replaced", saved_sums);
    close(sums.input);
    sums = (struct ph_channel){0};
}

/* Replaces the file in one step, since it may be the base as well. */
static void save_sums(void) {
    /* The next increment builds on this stream. A pipe cannot be synced. */
    if (fsync(STDOUT_FILENO) != 0 && errno != EINVAL && errno != EROFS)
        err(EXIT_FAILURE, "cannot sync the stream");
    char *temporary = text_of("%s.XXXXXX", saved_sums);
    if ((sums.output = mkstemp(temporary)) < 0)
        err(EXIT_FAILURE, "%s", saved_sums);
    const bool is_saved =
        ph_tool_write_sums(&sums) && fsync(sums.output) == 0 && rename(temporary, saved_sums) == 0;
    const int code = sums.error ? sums.error : errno;
    if (!is_saved) {
        unlink(temporary);
        errx(EXIT_FAILURE, "%s: %s", saved_sums, strerror(code));
    }
    free(temporary);
}

static void end_stream(int number) {
    (void)number;
    is_ending = true;
}

/* A second signal kills the command, which may be waiting for a receiver that has stalled. */
static void follow(void) {
    const struct sigaction action = {.sa_handler = end_stream, .sa_flags = (int)SA_RESETHAND};
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGINT, &action, NULL);
    must(ph_tool_send(&stream, NULL, false, show_progress));
    hide_progress();
    for (bool is_last = false; !is_last;) {
        is_last = is_ending;
        must(ph_tool_await_commit(is_last ? 0 : HEARTBEAT) &&
             ph_tool_send(&stream, NULL, is_last, NULL));
    }
}

static int send_heap(char **operands) {
    if (base && since)
        usage_error("give --base or --since, but not both");
    if (follows && heap_flags.snapshot)
        usage_error("give --follow or --snapshot, but not both");
    stream.timeout = timeout_flag(0);
    check_output();
    if (saved_sums)
        check_saved_sums();
    if (base)
        read_base();
    must(ph_tool_open(operands[0], false) && (!since || ph_tool_take_sums(since)));
    if (follows)
        follow();
    else
        must(ph_tool_send(&stream, heap_flags.snapshot, true, show_progress));
    hide_progress();
    if (saved_sums)
        save_sums();
    return EXIT_SUCCESS;
}

const struct command heap_send = {
    .name = "send",
    .summary = "Write a heap, or its changes, to standard output",
    .description =
        "Writes one commit as a stream for `phalloc heap receive`, while the program goes on "
        "running. Every page is checked on the way. With --base or --since the stream has only "
        "the pages that differ.\n\n"
        "With --follow it goes on to send the program's later commits. On SIGTERM or SIGINT it "
        "sends the latest, and ends the stream.",
    .example = "phalloc heap send notes.heap | zstd >notes.stream.zst\n"
               "phalloc heap send --since monday notes.heap >tuesday.stream\n"
               "phalloc heap send --follow notes.heap | ssh host phalloc heap receive notes.heap",
    .flags =
        (const struct flag[]){
            {"base", 'b', "SUMS-FILE", "Send what a replica with these sums lacks; - is the input",
             .value = &base},
            {"since", 0, "SNAPSHOT", "Send what has changed since this snapshot", .value = &since},
            {"follow", 'f', .meaning = "Go on sending commits as they come", .is_set = &follows},
            {"save-sums", 0, "SUMS-FILE", "Write the sums of what was sent, as the next base",
             .value = &saved_sums},
            {"timeout", 0, "TIME", "Give up if the receiver takes nothing for this long",
             .value = &heap_flags.timeout},
            SNAPSHOT_FLAG,
            {0}},
    .operands = "FILE",
    .min_operands = 1,
    .max_operands = 1,
    .run = send_heap,
};

static int write_sums(char **operands) {
    check_output();
    if (ph_tool_open(operands[0], false))
        must(ph_tool_take_sums(heap_flags.snapshot));
    else
        must(ph_tool_error().code == ENOENT && !heap_flags.snapshot);
    must(ph_tool_write_sums(&stream));
    return EXIT_SUCCESS;
}

const struct command heap_sums = {
    .name = "sums",
    .summary = "Write the checksums that tell send what a replica lacks",
    .description = "Writes the checksum of each page to standard output, for `phalloc heap send "
                   "--base`. That is 0.2% of the heap, and reads no more than that. A file that "
                   "does not exist has no pages, so the whole heap is then sent.",
    .example = "phalloc heap sums replica.heap | phalloc heap send --base - notes.heap |\n"
               "  phalloc heap receive replica.heap",
    .flags = (const struct flag[]){SNAPSHOT_FLAG, {0}},
    .operands = "FILE",
    .min_operands = 1,
    .max_operands = 1,
    .run = write_sums,
};
