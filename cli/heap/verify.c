/* phalloc heap verify */
#include "cli/heap/heap.h"

#include <errno.h>

/* A bad page of checksums fails hundreds of others, which say nothing new. */
enum { MAX_LISTED = 100 };

static json_t *faults;
static size_t fault_count;

static void add_fault(void) {
    const struct ph_tool_error error = ph_tool_error();
    must(error.code == EBADMSG || error.code == EIO);
    const char *last = json_string_value(json_array_get(faults, json_array_size(faults) - 1));
    fault_count++;
    if (json_array_size(faults) < MAX_LISTED && (!last || strcmp(last, error.reason) != 0))
        json_array_append_new(faults, json_text(error.reason));
}

static int verify(char **operands) {
    must(ph_tool_open(operands[0], false));
    faults = need(json_array());
    const size_t snapshots = ph_tool_verify(add_fault, show_progress);
    hide_progress();
    if (as_json) {
        print_json(json_pack("{sb so so so}", "is_sound", !fault_count, "snapshots",
                             json_count(snapshots), "fault_count", json_count(fault_count),
                             "faults", faults));
    } else if (fault_count) {
        for (size_t index = 0; index < json_array_size(faults); index++)
            print("%s\n", json_string_value(json_array_get(faults, index)));
        print("%zu fault%s in all\n", fault_count, plural(fault_count));
    } else {
        print("The latest commit and %zu snapshot%s are sound.\n", snapshots, plural(snapshots));
    }
    return fault_count ? EXIT_DAMAGED : EXIT_SUCCESS;
}

const struct command heap_verify = {
    .name = "verify",
    .summary = "Check every page and table",
    .description = "Reads the latest commit and every snapshot, and lists what is damaged.",
    .example = "phalloc heap verify notes.heap || echo 'time for the backup'",
    .flags = (const struct flag[]){JSON_FLAG, {0}},
    .operands = "FILE",
    .min_operands = 1,
    .max_operands = 1,
    .run = verify,
};
