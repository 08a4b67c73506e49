/* phalloc heap verify */
#include "cli/heap/heap.h"
#include "lib/persist/pager/history.h"
#include "lib/persist/pager/stream.h"

#include <string.h>

/* A bad page of checksums fails hundreds of others, which say nothing new. */
enum { MAX_LISTED = 100 };

static json_t *faults;
static size_t fault_count;

static void note_fault(const struct ph_error *error) {
    must(error->code == EBADMSG || error->code == EIO, error);
    const char *last = json_string_value(json_array_get(faults, json_array_size(faults) - 1));
    fault_count++;
    if (json_array_size(faults) < MAX_LISTED && (!last || strcmp(last, error->text.buffer) != 0))
        json_array_append_new(faults, json_text(error->text.buffer));
}

static void verify_pages(struct ph_pager *pager) {
    uint64_t total = 0, done = 0;
    for (unsigned part = 0; part < PH_CONTENT_STREAMS; part++)
        total += ph_stream_capacity(&pager->header, part);
    for (unsigned part = 0; part < PH_CONTENT_STREAMS; part++) {
        for (uint64_t index = 0; index < ph_stream_capacity(&pager->header, part); index++) {
            if (done++ % PH_GROUP_DATA_PAGES == 0)
                show_progress("verifying", done, total);
            if (!ph_pager_verify_page(pager, ph_page_in(part, index)))
                note_fault(&pager->error);
        }
    }
}

/* Drawing a tour's chart checks every root and every run. */
static void verify_tables(struct ph_pager *pager, const char *snapshot) {
    static struct ph_disk_marker marker;
    if (!ph_view_start(&marker.view, pager, snapshot) ||
        !ph_disk_marker_start(&marker, (struct ph_disk_marker_settings){0}))
        note_fault(&marker.view.error);
}

static int verify(char **operands) {
    struct ph_pager *pager = open_heap(operands[0], false);
    const size_t snapshots = ph_snapshot_count(pager);
    faults = need(json_array());
    verify_pages(pager);
    for (size_t index = 0; !fault_count && index <= snapshots; index++) {
        char *number = index < snapshots ? text_of("%lu", ph_snapshot_number(pager, index)) : NULL;
        show_progress("tables", index, snapshots + 1);
        verify_tables(pager, number);
        free(number);
    }
    hide_progress();
    if (heap_flags.json) {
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

const struct command heap_verify_command = {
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
