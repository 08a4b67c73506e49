/* phalloc heap gc */
#include "cli/heap/group.h"
#include "cli/heap/undo.h"

#include <err.h>

static bool cancels, is_verbose, keeps_no_snapshot;

static int report(void) {
    const struct ph_tool_findings found = ph_tool_findings();
    const struct ph_collection_status status = found.status;
    const struct undo undo = find_undo();
    if (as_json) {
        print_json(json_pack("{sb sb so so so so so so so so}", "is_dry_run", !found.is_collection,
                             "is_resumed", found.is_resumed, "freed", json_total(status.freed),
                             "spared", json_total(status.spared), "lost_and_found",
                             json_total(status.adopted), "snapshot", json_text(undo.snapshot),
                             "undo_command", json_text(undo.command), "undo_last_run_command",
                             json_text(undo.last_run_command), "prune_command",
                             json_text(undo.prune_command), "walk", json_findings()));
    } else {
        if (found.is_resumed)
            print("Resumed an earlier collection.\n");
        if (found.is_collection)
            print_total("freed", status.freed);
        if (status.spared.blocks)
            print_total("spared", status.spared);
        if (status.adopted.blocks)
            print_total(PH_LOST_AND_FOUND, status.adopted);
        print_findings(is_verbose);
        print_undo(stdout, undo);
    }
    if (found.progress->lost_pages)
        warnx("the heap is damaged, so nothing %s freed", found.is_collection ? "was" : "would be");
    return findings_status();
}

static int dry_run(const char *path) {
    must(ph_tool_open(path, false) && ph_tool_check_alone());
    if (!start_walk().progress->roots)
        errx(EXIT_FAILURE, "%s: " PH_NO_ROOTS, path);
    finish_walk();
    return report();
}

/* Runs a collection that has started. Returns 0, or reports a failure and returns its status. */
static int mark_and_sweep(void) {
    while (!ph_tool_findings().is_sweeping) {
        show_marking_progress();
        if (!ph_tool_collect_step())
            return complain("");
    }
    const int status = keeps_no_snapshot ? 0 : snapshot_before_sweep();
    if (status)
        return status;
    for (struct ph_tool_findings found; !(found = ph_tool_findings()).is_complete;) {
        show_progress("sweeping", found.status.swept_slices, found.progress->slices);
        if (!ph_tool_collect_step())
            return complain("");
    }
    hide_progress();
    return drop_snapshot_if_nothing_freed() ? 0 : complain("");
}

static int collect(size_t memory, unsigned rules) {
    show_progress("starting", 0, 1);
    const bool has_started = ph_tool_collect_start(memory, rules, NULL);
    const int status = has_started ? mark_and_sweep() : complain("");
    if (!status)
        return report();
    /* Blocks may have been freed by now, or the earlier snapshots may be what is in the way. */
    print_undo(stderr, find_undo());
    /* Unmapping gives back the preallocated space, which only a saved collection needs. */
    if (!has_started)
        ph_tool_unmap(false);
    exit(status);
}

static void report_cancelled(void) {
    if (as_json)
        print_json(json_pack("{sb}", "is_collecting", false));
    else
        print("No collection is under way now.\n");
}

static int gc_group(char **files, size_t memory, unsigned rules) {
    struct group *group = start_members(files);
    const struct group_settings settings = {memory, rules, heap_flags.dry_run, !keeps_no_snapshot};
    const int status =
        end_members(group, cancels ? cancel_group(group) : collect_group(group, settings));
    if (cancels && !status)
        report_cancelled();
    return status;
}

static int gc(char **operands) {
    const unsigned rules = rule_flags();
    const size_t memory = memory_flag();
    if (heap_flags.dry_run && cancels)
        usage_error("give --dry-run or --cancel, but not both");
    if (has_remote_members() || (operands[0] && operands[1]))
        return gc_group(operands, memory, rules);
    if (!operands[0])
        usage_error("expected FILE");
    if (heap_flags.dry_run)
        return dry_run(operands[0]);
    must(ph_tool_map(operands[0]) && (!cancels || ph_tool_collect_cancel()));
    const int status = cancels ? EXIT_SUCCESS : collect(memory, rules);
    must(ph_tool_unmap(true));
    if (cancels)
        report_cancelled();
    return status;
}

const struct command heap_gc = {
    .name = "gc",
    .summary = "Free the blocks that no root leads to",
    .description =
        "Follows every pointer from the named roots, and frees the rest. It cannot see a pointer "
        "that is disguised, or an offset that stands for one: if the program has any, do not run "
        "this. It refuses a heap that has no roots, or that a program is writing.\n\n"
        "Before it frees anything it keeps the heap as a snapshot. It prints the command that "
        "undoes the collection, and the one that drops the snapshot and gives the space back.\n\n"
        "It can be stopped in any way, and then resumes where it was. If a page is damaged it "
        "frees nothing, and lists what it could not reach under the root lost+found.\n\n"
        "Heaps that point into each other are declared with `phalloc heap group`, and must then "
        "all be given at once. Nothing is freed if one is missing, damaged or being written.",
    .example = "phalloc heap gc --dry-run notes.heap\n"
               "phalloc heap gc --memory 128M notes.heap\n"
               "phalloc heap gc a.heap b.heap --remote 'ssh host phalloc heap serve c.heap'",
    .flags =
        (const struct flag[]){
            DRY_RUN_FLAG,
            MARKING_FLAGS,
            {"no-snapshot", .meaning = "Free for good, and give the space back at once",
             .is_set = &keeps_no_snapshot},
            {"verbose", 'v', .meaning = "Report by root and by size class too; for one heap",
             .is_set = &is_verbose},
            {"cancel", .meaning = "Give up a collection that was stopped", .is_set = &cancels},
            MEMBER_FLAGS,
            JSON_FLAG,
            {0}},
    .operands = "FILE...",
    .max_operands = ANY_NUMBER,
    .run = gc,
};
