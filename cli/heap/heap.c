/* phalloc heap */
#include "cli/heap/heap.h"

#include "lib/base/text.h"
#include "lib/os/core/clock.h"
#include "lib/os/core/output.h"

#include <err.h>
#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <unistd.h>

struct heap_flags heap_flags;
static bool shows_bar;

unsigned rule_flags(void) {
    if (heap_flags.past_end && heap_flags.no_past_end)
        usage_error("give --past-end or --no-past-end, but not both");
    return (heap_flags.no_past_end ? 0U : PH_RULE_PAST_END) |
           (heap_flags.aligned ? PH_RULE_ALIGNED : 0U);
}

size_t memory_flag(void) {
    const char *text = heap_flags.memory;
    size_t bytes = PH_DEFAULT_COLLECTION_MEMORY;
    if (text && !ph_text_to_size((struct ph_text){text, strlen(text)}, &bytes))
        usage_error("--memory takes a size such as 128M, not '%s'", text);
    return bytes;
}

uint64_t timeout_flag(uint64_t otherwise) {
    const char *text = heap_flags.timeout;
    if (text && !ph_text_to_time((struct ph_text){text, strlen(text)}, &otherwise))
        usage_error("--timeout takes a time such as 30s, not '%s'", text);
    return otherwise;
}

static void end_by_signal(int number) {
    ph_tool_abandon_new_file(); /* NOLINT(bugprone-signal-handler,cert-sig30-c): it only unlinks */
    (void)signal(number, SIG_DFL);
    (void)raise(number);
}

void guard_new_file(void) {
    if (atexit(ph_tool_abandon_new_file) != 0)
        errx(EXIT_FAILURE, "out of memory");
    const int endings[] = {SIGHUP, SIGINT, SIGTERM};
    for (size_t index = 0; index < COUNT(endings); index++)
        if (signal(endings[index], end_by_signal) == SIG_IGN)
            (void)signal(endings[index], SIG_IGN);
}

int complain(const char *suffix) {
    const struct ph_tool_error error = ph_tool_error();
    hide_progress();
    warnx("%s: %s%s", error.path, error.reason, suffix);
    return error.code == EBADMSG ? EXIT_DAMAGED
           : error.code == EBUSY ? EXIT_BUSY
           : error.code == EXDEV ? EXIT_MISMATCH
                                 : EXIT_FAILURE;
}

void must(bool succeeded) {
    if (!succeeded)
        exit(complain(""));
}

struct shown_text shown(const char *name) {
    struct ph_output output = {.descriptor = -1};
    struct shown_text result = {0};
    ph_print_escaped(&output, name, strlen(name), PH_ROOT_NAME_SIZE);
    memcpy(result.text, output.buffer, ph_min(output.length, sizeof result.text - 1));
    return result;
}

struct time_text time_text(uint64_t nanoseconds) {
    const time_t seconds = (time_t)(nanoseconds / PH_SECOND);
    struct time_text result = {0};
    struct tm parts;
    if (gmtime_r(&seconds, &parts))
        (void)strftime(result.text, sizeof result.text, "%FT%TZ", &parts);
    return result;
}

json_t *json_count(uint64_t count) {
    return json_integer((json_int_t)count);
}

json_t *json_address(uintptr_t address) {
    return json_sprintf("0x%" PRIxPTR, address);
}

json_t *json_group(struct ph_membership membership) {
    return !membership.group
               ? json_null()
               : json_pack("{so so}", "name", json_sprintf("%016" PRIx64, membership.group),
                           "members", json_count(membership.members));
}

json_t *json_total(struct ph_block_total total) {
    return json_pack("{so so}", "blocks", json_count(total.blocks), "bytes",
                     json_count(total.bytes));
}

void print_total(const char *label, struct ph_block_total total) {
    print(LABEL "%" PRIu64 " block%s, %s\n", label, total.blocks, plural(total.blocks),
          BYTES(total.bytes));
}

void show_progress(const char *doing, uint64_t done, uint64_t total) {
    static const char bar[] = "########################################";
    static uint64_t next_time;
    const uint64_t now = ph_now();
    if (now < next_time)
        return;
    next_time = isatty(STDERR_FILENO) ? now + PH_SECOND / 10 : UINT64_MAX;
    if (next_time == UINT64_MAX)
        return;
    const double share = done < total ? (double)done / (double)total : 1;
    const int width = sizeof bar - 1;
    print_to(stderr, "\r%-10s [%-*.*s] %3d%%", doing, width, (int)(share * width), bar,
             (int)(share * 100));
    shows_bar = true;
}

void hide_progress(void) {
    if (shows_bar)
        print_to(stderr, "\r\033[K");
    shows_bar = false;
}

extern const struct command heap_info, heap_verify, heap_snapshots, heap_diff, heap_restore,
    heap_prune, heap_copy, heap_send, heap_receive, heap_sums, heap_gc, heap_group, heap_serve,
    heap_dump;

const struct command heap_command = {
    .name = "heap",
    .summary = "Inspect, replicate and collect a persistent heap",
    .description =
        "These commands work on a heap's file, without the program that made it. Those that only "
        "read can run while the program does. A SNAPSHOT is given by its name or its number.\n\n"
        "Beside 0, 1 and 2, the exit status is 3 if the file is damaged, 4 if it or a snapshot is "
        "in use, 5 if diff finds a difference or dump finds no path, and 6 if a stream does not "
        "fit its replica or a group is not whole.",
    .example = "phalloc heap info notes.heap",
    .subcommands =
        (const struct command *const[]){&heap_info, &heap_verify, &heap_snapshots, &heap_diff,
                                        &heap_restore, &heap_prune, &heap_copy, &heap_send,
                                        &heap_receive, &heap_sums, &heap_gc, &heap_group,
                                        &heap_serve, &heap_dump, NULL},
};
