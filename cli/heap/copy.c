/* phalloc heap copy */
#include "cli/heap/heap.h"

static int copy(char **operands) {
    must(ph_tool_open(operands[0], false));
    guard_new_file();
    uint64_t bytes, salvaged;
    must(ph_tool_copy(heap_flags.snapshot, operands[1], show_progress, &bytes, &salvaged));
    hide_progress();
    if (as_json)
        print_json(json_pack("{so so}", "file_bytes", json_count(bytes), "salvaged_pages",
                             json_count(salvaged)));
    else
        print("The copy takes %s on disk.\n", BYTES(bytes));
    return EXIT_SUCCESS;
}

const struct command heap_copy = {
    .name = "copy",
    .summary = "Make a consistent, compact backup",
    .description =
        "Copies one commit to a new file, while the program goes on running. The copy has "
        "the same address, and no snapshots, log or free pages. Every page is checked on "
        "the way. The copy appears only once it is whole and durable, and never replaces "
        "a file.",
    .example = "phalloc heap copy notes.heap backup/notes-$(date +%F).heap",
    .flags = (const struct flag[]){SNAPSHOT_FLAG, JSON_FLAG, {0}},
    .operands = "FILE NEW-FILE",
    .min_operands = 2,
    .max_operands = 2,
    .run = copy,
};
