/* phalloc heap receive */
#include "cli/heap/heap.h"

#include <inttypes.h>
#include <unistd.h>

static bool forces, is_verbose;
static struct ph_channel stream = {.input = STDIN_FILENO};

struct total {
    uint64_t increments, pages, commit;
};

static void report(struct total total) {
    hide_progress();
    if (as_json)
        print_json(json_pack("{so so so}", "commit", json_count(total.commit), "pages",
                             json_count(total.pages), "stream_bytes", json_count(stream.in.total)));
    else
        print("The replica is at the sender's commit %" PRIu64 ", after %" PRIu64
              " page%s in %s.\n",
              total.commit, total.pages, plural(total.pages), BYTES(stream.in.total));
    (void)fflush(stdout);
}

static int refuse(struct total total) {
    char *outcome =
        total.increments
            ? text_of("; the replica stays at the sender's commit %" PRIu64, total.commit)
            : text_of("; nothing has changed");
    const int status = complain(ph_tool_is_in_doubt() ? "" : outcome);
    free(outcome);
    return status;
}

static int receive(char **operands) {
    if (isatty(STDIN_FILENO))
        usage_error("the input must be a pipe or a file, with what `phalloc heap send` wrote");
    stream.timeout = timeout_flag(0);
    guard_new_file();
    ph_tool_receive_start(operands[0], &stream, forces, show_progress);
    struct total total = {0};
    int status = EXIT_SUCCESS;
    while (!ph_tool_has_received_all()) {
        struct ph_tool_receipt receipt;
        if (!ph_tool_receive(&receipt)) {
            status = refuse(total);
            break;
        }
        hide_progress();
        const bool is_news = !total.increments || receipt.commit != total.commit;
        total = (struct total){total.increments + 1, total.pages + receipt.pages, receipt.commit};
        if (is_verbose && is_news)
            report(total);
    }
    ph_tool_receive_end();
    if (!status && !is_verbose)
        report(total);
    return status;
}

const struct command heap_receive = {
    .name = "receive",
    .summary = "Create or update a replica from standard input",
    .description =
        "Applies what `phalloc heap send` has written, one commit at a time, each of them "
        "atomically and durably. It creates the file if that is absent. Programs can read the "
        "replica meanwhile, and write it once this has ended.\n\n"
        "It refuses a stream that is cut, damaged or meant for another heap, and an increment "
        "from another commit than the replica's. Unless forced, it also refuses to replace "
        "commits that the sender has never had. The replica then stays as it was.",
    .example = "zstd -dc notes.stream.zst | phalloc heap receive notes.heap\n"
               "ssh host phalloc heap send --follow notes.heap | phalloc heap receive notes.heap",
    .flags =
        (const struct flag[]){{"force", .meaning = "Discard commits that the sender has never had",
                               .is_set = &forces},
                              {"timeout", 0, "TIME",
                               "Give up if nothing comes for this long; 2s or more",
                               .value = &heap_flags.timeout},
                              {"verbose", 'v', .meaning = "Report each commit once it is durable",
                               .is_set = &is_verbose},
                              JSON_FLAG,
                              {0}},
    .operands = "FILE",
    .min_operands = 1,
    .max_operands = 1,
    .run = receive,
};
