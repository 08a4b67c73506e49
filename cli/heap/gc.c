/* phalloc heap gc */
#include "cli/heap/undo.h"
#include "lib/persist/open.h"

#include <err.h>

static bool cancels, is_verbose, keeps_no_snapshot;

__attribute__((nonnull(1))) static int report(const struct ph_disk_marker *marker,
                                              struct ph_collection *collection) {
    const struct undo undo = collection ? find_undo(collection) : (struct undo){0};
    const struct ph_collection_status record =
        collection ? collection->record : (struct ph_collection_status){0};
    const bool is_resumed = collection && collection->is_resumed;
    if (heap_flags.json) {
        print_json(json_pack("{sb sb so so so so so so so so}", "is_dry_run", !collection,
                             "is_resumed", is_resumed, "freed", json_amount(record.freed), "spared",
                             json_amount(record.spared), "lost_and_found",
                             json_amount(record.adopted), "snapshot", json_text(undo.snapshot),
                             "undo_command", json_text(undo.command), "undo_last_run_command",
                             json_text(undo.last_run_command), "prune_command",
                             json_text(undo.prune_command), "walk", json_findings(marker)));
    } else {
        if (is_resumed)
            print("Resumed an earlier collection.\n");
        if (collection)
            print_amount("freed", record.freed);
        if (record.spared.blocks)
            print_amount("spared", record.spared);
        if (record.adopted.blocks)
            print_amount(PH_LOST_AND_FOUND, record.adopted);
        print_findings(marker, is_verbose);
        print_undo(stdout, undo);
    }
    if (marker->progress.lost_pages)
        warnx("the heap is damaged, so nothing %s freed", collection ? "was" : "would be");
    return marker->progress.lost_pages || marker->progress.salvaged_pages ? EXIT_DAMAGED
                                                                          : EXIT_SUCCESS;
}

static int rehearse(const char *path) {
    struct ph_disk_marker *marker = start_tour(open_heap(path, false));
    must(marker->progress.roots || PH_FAIL(&marker->view.error, ENOENT, PH_NO_ROOTS),
         &marker->view.error);
    finish_tour(marker);
    return report(marker, NULL);
}

static bool mark(struct ph_collection *collection, struct ph_error *error) {
    while (!collection->is_sweeping) {
        show_tour_progress(&collection->marker);
        if (!ph_collection_step(collection->heap, error))
            return false;
    }
    return true;
}

static bool keep_snapshot(struct ph_collection *collection, struct ph_error *error) {
    if (keeps_no_snapshot || keep_before_sweep(collection, error))
        return true;
    ph_print(&error->text, "; so this run has freed nothing. With --no-snapshot it needs no "
                           "snapshot, but cannot be undone");
    return false;
}

static bool sweep(struct ph_collection *collection, struct ph_error *error) {
    while (!collection->is_complete) {
        show_progress("sweeping", collection->record.swept_slices,
                      collection->marker.progress.slices);
        if (!ph_collection_step(collection->heap, error))
            return false;
    }
    hide_progress();
    return settle_after_sweep(collection, error);
}

static int collect(const char *path, struct ph_persistent *heap,
                   struct ph_collection_settings settings) {
    struct ph_error error;
    show_progress("starting", 0, 1);
    const bool has_begun = ph_collection_begin(heap, settings, &error);
    if (has_begun && mark(heap->collection, &error) && keep_snapshot(heap->collection, &error) &&
        sweep(heap->collection, &error))
        return report(&heap->collection->marker, heap->collection);
    const int status = complain_of(path, &error);
    /* Blocks may have been freed by now, or the earlier snapshots may be what is in the way. */
    if (heap->collection)
        print_undo(stderr, find_undo(heap->collection));
    /* This gives back the space that was set aside, which only a saved collection needs. */
    if (!has_begun)
        ph_persistent_close(heap, false, &error);
    exit(status);
}

static int gc(char **operands) {
    const struct ph_collection_settings settings =
        ph_collection_settings(memory_flag(), rule_flags());
    if (heap_flags.dry_run && cancels)
        usage_error("give --dry-run or --cancel, but not both");
    if (heap_flags.dry_run)
        return rehearse(operands[0]);
    const struct ph_open_settings opening = {
        .presence = PH_OPEN_EXISTING, .untracked = true, .lock_timeout = PH_WRITER_LOCK_TIMEOUT};
    struct ph_error error;
    struct ph_persistent *heap = ph_persistent_open(operands[0], &opening, false, &error);
    if (!heap || (cancels && !ph_collection_cancel(heap, &error)))
        give_up_on(operands[0], &error);
    const int status = cancels ? EXIT_SUCCESS : collect(operands[0], heap, settings);
    if (!ph_persistent_close(heap, true, &error))
        give_up_on(operands[0], &error);
    if (cancels && heap_flags.json)
        print_json(json_pack("{sb}", "is_collecting", false));
    else if (cancels)
        print("No collection is under way now.\n");
    return status;
}

const struct command heap_gc_command = {
    .name = "gc",
    .summary = "Free the blocks that no root leads to",
    .description =
        "Follows every pointer from the named roots, and frees the rest. It cannot see a pointer "
        "that is disguised, or an offset that stands for one: if the program has any, do not run "
        "this. It refuses a heap that has no roots, or that a program is writing.\n\n"
        "Before it frees anything it keeps the heap as a snapshot. It prints the command that "
        "undoes the collection, and the one that drops the snapshot and gives the space back.\n\n"
        "It can be stopped in any way, and then resumes where it was. If a page is damaged it "
        "frees nothing, and lists what it could not reach under the root lost+found.",
    .example = "phalloc heap gc --dry-run notes.heap\n"
               "phalloc heap gc --memory 128M notes.heap",
    .flags =
        (const struct flag[]){
            DRY_RUN_FLAG,
            MEMORY_FLAG,
            PAST_END_FLAG,
            NO_PAST_END_FLAG,
            ALIGNED_FLAG,
            {"no-snapshot", .meaning = "Free for good, and give the space back at once",
             .is_set = &keeps_no_snapshot},
            {"verbose", 'v', .meaning = "Report by root and by size class too",
             .is_set = &is_verbose},
            {"cancel", .meaning = "Give up a collection that was stopped", .is_set = &cancels},
            JSON_FLAG,
            {0}},
    .operands = "FILE",
    .min_operands = 1,
    .max_operands = 1,
    .run = gc,
};
