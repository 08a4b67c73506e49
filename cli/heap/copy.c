/* phalloc heap copy */
#include "cli/heap/heap.h"
#include "lib/persist/pager/checkpoint.h"
#include "lib/persist/pager/header.h"
#include "lib/persist/pager/stream.h"
#include "lib/persist/pager/wal.h"

#include <err.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

/* Bounds the log's index in memory. */
enum { PAGES_PER_TRANSACTION = 64 * 1024 };

static struct ph_pager target;
static const char *target_path;
/* It has the name that the copy goes by until it is whole. */
static struct ph_file draft;

static void must_write(bool succeeded) {
    if (!succeeded)
        give_up_on(target_path, &target.error);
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
        must_write(ph_pager_fail(&target, EEXIST, "create the file"));
    if (atexit(remove_draft) != 0)
        errx(EXIT_FAILURE, "out of memory");
    const int endings[] = {SIGHUP, SIGINT, SIGTERM};
    for (size_t index = 0; index < COUNT(endings); index++)
        if (signal(endings[index], end_by_signal) == SIG_IGN)
            (void)signal(endings[index], SIG_IGN);
    const int code = ph_file_create_temporary(&draft, target_path);
    must_write(!code || ph_pager_fail(&target, code, "create the file"));
    remove_draft();
    must_write(ph_pager_create(&target, draft.draft, view->base) &&
               ph_pager_open(&target, draft.draft, true) && ph_wal_begin(&target) &&
               ph_pager_reserve(&target, PH_STREAM_DATA, view->slices * PH_UNIT_PAGES));
}

static void end_transaction(const struct ph_view *view) {
    must_write(ph_wal_end(&target, true, view->slices) && ph_checkpoint(&target));
}

/* False if it is absent. A collection under way stays with the original. */
static bool copy_page(struct ph_view *view, ph_page_id page) {
    struct ph_page_version version;
    char bytes[PH_PAGE];
    must(ph_pager_locate(view->pager, page, view->as_of, &version), &view->pager->error);
    if (version.checksum == PH_ABSENT)
        return false;
    must(ph_view_read(view, page, bytes), &view->error);
    if (page == ph_page_in(PH_STREAM_TABLES, PH_TABLES_COLLECTION / PH_PAGE))
        memset(bytes + PH_TABLES_COLLECTION % PH_PAGE, 0, sizeof(struct ph_collection_status));
    must_write(ph_wal_put(&target, page, bytes));
    return true;
}

static void copy_pages(struct ph_view *view) {
    size_t copied = 0;
    for (unsigned part = 0; part < PH_STREAM_CATALOG; part++) {
        const uint64_t pages = part == PH_STREAM_DATA
                                   ? view->slices * PH_UNIT_PAGES
                                   : ph_stream_capacity(&view->pager->header, part);
        for (uint64_t index = 0; index < pages; index++) {
            if (part == PH_STREAM_DATA && index % PH_GROUP_DATA_PAGES == 0)
                show_progress("copying", index, pages);
            if (copy_page(view, ph_page_in(part, index)) && ++copied % PAGES_PER_TRANSACTION == 0) {
                end_transaction(view);
                must_write(ph_wal_begin(&target));
            }
        }
    }
    end_transaction(view);
}

static int copy(char **operands) {
    struct ph_pager *pager = open_heap(operands[0], false);
    struct ph_view view;
    struct ph_file_size size;
    target_path = operands[1];
    must(ph_view_start(&view, pager, heap_flags.snapshot), &view.error);
    start_target(&view);
    copy_pages(&view);
    ph_checkpoint_trim_wal(&target, 0);
    ph_file_get_size(&target.disk, &size);
    must_write(ph_pager_sync(&target, "the copy"));
    int code = ph_file_publish(&draft);
    if (!code)
        code = ph_file_sync_directory(&draft, &(bool){false});
    must_write(!code || ph_pager_fail(&target, code, "create the file"));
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
    .min_operands = 2,
    .max_operands = 2,
    .run = copy,
};
