/* phalloc heap copy */
#include "cli/heap.h"
#include "lib/persist/checkpoint.h"
#include "lib/persist/header.h"
#include "lib/persist/log.h"
#include "lib/persist/stream.h"

#include <err.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

/* Bounds the log's index in memory. */
enum { PAGES_PER_TRANSACTION = 64 * 1024 };

static struct ph_store target;
static const char *target_path;
/* It has the name that the copy goes by until it is whole. */
static struct ph_disk draft;

static void must_write(bool succeeded) {
    if (!succeeded)
        give_up_on(target_path, &target.trouble);
}

static void remove_draft(void) {
    if (draft.draft[0])
        unlink(draft.draft);
}

static void end_by_signal(int number) {
    remove_draft();
    (void)signal(number, SIG_DFL);
    (void)raise(number);
}

static void start_target(const struct ph_view *view) {
    if (access(target_path, F_OK) == 0)
        must_write(ph_store_cannot(&target, EEXIST, "create the file"));
    if (atexit(remove_draft) != 0)
        errx(EXIT_FAILURE, "out of memory");
    const int endings[] = {SIGHUP, SIGINT, SIGTERM};
    for (size_t index = 0; index < COUNT(endings); index++)
        if (signal(endings[index], end_by_signal) == SIG_IGN)
            (void)signal(endings[index], SIG_IGN);
    const int error = ph_disk_draft(&draft, target_path);
    must_write(!error || ph_store_cannot(&target, error, "create the file"));
    remove_draft();
    must_write(ph_store_create(&target, draft.draft, view->base) &&
               ph_store_open(&target, draft.draft, true) && ph_log_begin(&target) &&
               ph_header_reserve(&target, PH_STREAM_DATA, view->slots * PH_UNIT_PAGES));
}

static void end_transaction(const struct ph_view *view) {
    must_write(ph_log_end(&target, true, view->slots) && ph_checkpoint(&target));
}

/* False if it is absent. A collection under way stays with the original. */
static bool copy_page(struct ph_view *view, ph_page page) {
    struct ph_version version;
    char bytes[PH_PAGE];
    must(ph_store_locate(view->store, page, view->as_of, &version), &view->store->trouble);
    if (version.sum == PH_ABSENT)
        return false;
    must(ph_view_read(view, page, bytes), &view->trouble);
    if (page == ph_page_in(PH_STREAM_TABLES, PH_TABLES_COLLECTION / PH_PAGE))
        memset(bytes + PH_TABLES_COLLECTION % PH_PAGE, 0, sizeof(struct ph_collection_record));
    must_write(ph_log_put(&target, page, bytes));
    return true;
}

static void copy_pages(struct ph_view *view) {
    size_t copied = 0;
    for (unsigned part = 0; part < PH_STREAM_CATALOG; part++) {
        const uint64_t pages = part == PH_STREAM_DATA
                                   ? view->slots * PH_UNIT_PAGES
                                   : ph_stream_capacity(&view->store->header, part);
        for (uint64_t index = 0; index < pages; index++) {
            if (part == PH_STREAM_DATA && index % PH_GROUP_DATA_PAGES == 0)
                show_progress("copying", index, pages);
            if (copy_page(view, ph_page_in(part, index)) && ++copied % PAGES_PER_TRANSACTION == 0) {
                end_transaction(view);
                must_write(ph_log_begin(&target));
            }
        }
    }
    end_transaction(view);
}

static int copy(char **operands) {
    struct ph_store *store = open_heap(operands[0], false);
    struct ph_view view;
    struct ph_disk_size size;
    target_path = operands[1];
    must(ph_view_start(&view, store, heap_flags.snapshot), &view.trouble);
    start_target(&view);
    copy_pages(&view);
    ph_checkpoint_trim_log(&target, 0);
    ph_disk_measure(&target.disk, &size);
    must_write(ph_store_sync(&target, "the copy"));
    int error = ph_disk_publish(&draft);
    if (!error)
        error = ph_disk_sync_directory(&draft, &(bool){false});
    must_write(!error || ph_store_cannot(&target, error, "create the file"));
    hide_progress();
    if (heap_flags.json)
        print_json(json_pack("{so so}", "file_bytes", json_count(size.occupied), "salvaged_pages",
                             json_count(view.salvaged_pages)));
    else
        print("The copy takes %s on disk.\n", BYTES(size.occupied));
    return EXIT_SUCCESS;
}

const struct command heap_copy_command = {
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
    .least_operands = 2,
    .most_operands = 2,
    .run = copy,
};
