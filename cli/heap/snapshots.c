/* phalloc heap snapshots, restore and prune */
#include "lib/persist/pager/snapshots.h"
#include "cli/heap/undo.h"
#include "lib/base/text.h"
#include "lib/os/core/clock.h"
#include "lib/persist/pager/checkpoint.h"
#include "lib/persist/pager/history.h"

#include <inttypes.h>
#include <string.h>

static struct listed {
    struct ph_snapshot snapshot;
    uint64_t own_bytes;
    bool is_chosen;
} list[PH_MAX_SNAPSHOTS];
static size_t count;

static void read_list(struct ph_pager *pager, bool chosen) {
    count = ph_snapshot_count(pager);
    for (size_t index = 0; index < count; index++)
        list[index] = (struct listed){*ph_snapshot_at(pager, index), 0, chosen};
    must(ph_history_exclusive_bytes(pager, &list->own_bytes, sizeof *list, count), &pager->error);
}

static json_t *json_chosen(void) {
    json_t *array = need(json_array());
    for (const struct listed *each = list; each < list + count; each++) {
        const struct ph_snapshot *snapshot = &each->snapshot;
        if (each->is_chosen)
            json_array_append_new(
                array, need(json_pack(
                           "{so so ss sb so}", "number", json_count(snapshot->state.transaction),
                           "name", json_text(snapshot->name[0] ? snapshot->name : NULL), "time",
                           time_text(snapshot->state.time).text, "is_pinned", snapshot->pinned != 0,
                           "own_bytes", json_count(each->own_bytes))));
    }
    return array;
}

/* Returns how many. */
static size_t print_chosen(void) {
    size_t printed = 0;
    for (const struct listed *each = list; each < list + count; each++) {
        const struct ph_snapshot *snapshot = &each->snapshot;
        if (!each->is_chosen)
            continue;
        if (!printed++)
            print("%8s  %-20s  %10s  %-6s  %s\n", "number", "committed", "own bytes", "pinned",
                  "name");
        print("%8" PRIu64 "  %-20s  %10s  %-6s  %s\n", snapshot->state.transaction,
              time_text(snapshot->state.time).text, BYTES(each->own_bytes),
              snapshot->pinned ? "yes" : "no", shown(snapshot->name).text);
    }
    return printed;
}

static int snapshots(char **operands) {
    read_list(open_heap(operands[0], false), true);
    if (heap_flags.json)
        print_json(json_chosen());
    else if (!print_chosen())
        print("The heap has no snapshots.\n");
    return EXIT_SUCCESS;
}

const struct command heap_snapshots_command = {
    .name = "snapshots",
    .summary = "List the snapshots",
    .description = "Lists them from the oldest on, each with the bytes that the file holds for its "
                   "sake alone.",
    .example = "phalloc heap snapshots --json notes.heap | jq '.[].number'",
    .flags = (const struct flag[]){JSON_FLAG, {0}},
    .operands = "FILE",
    .min_operands = 1,
    .max_operands = 1,
    .run = snapshots,
};

/* While a reader has the file open, the next checkpoint does this. */
static void give_space_back(struct ph_pager *pager) {
    show_progress("tidying", 1, 2);
    ph_checkpoint_and_shrink(pager);
    must(!pager->session.failure_code, &pager->error);
    hide_progress();
}

/* Without a name it would be dropped once a program had kept a few more. */
static void name_replaced(struct ph_pager *pager, size_t index, const char *number) {
    char *name = text_of("before-restore-%s", number);
    if (!ph_snapshot_at(pager, index)->name[0] && !ph_snapshot_rename(pager, number, name)) {
        ph_print(&pager->error.text, "; so snapshot %s has no name, and may expire", number);
        complain_of(heap_path, &pager->error);
    }
    free(name);
}

static int restore(char **operands) {
    struct ph_pager *pager = open_heap(operands[0], true);
    struct ph_file_state wanted;
    show_progress("restoring", 0, 2);
    must(ph_snapshot_find(pager, operands[1], &wanted) && ph_snapshot_restore(pager, operands[1]),
         &pager->error);
    const size_t newest = ph_snapshot_count(pager) - 1;
    const uint64_t kept = ph_snapshot_number(pager, newest);
    char *number = text_of("%" PRIu64, kept), *undo = NULL;
    if (kept != wanted.transaction) {
        name_replaced(pager, newest, number);
        undo = heap_command_line("restore", pager, number);
    }
    give_space_back(pager);
    if (heap_flags.json)
        print_json(json_pack("{so so so}", "restored", json_count(wanted.transaction), "kept",
                             json_count(kept), "undo_command", json_text(undo)));
    else if (!undo)
        print("Snapshot %s was the latest commit already.\n", number);
    else
        print("Restored snapshot %" PRIu64 ". What it replaced is snapshot %s. To go back to that:"
              "\n  %s\n",
              wanted.transaction, number, undo);
    free(number);
    free(undo);
    return EXIT_SUCCESS;
}

const struct command heap_restore_command = {
    .name = "restore",
    .summary = "Make a snapshot the latest commit",
    .description =
        "The commit that it replaces is kept as a snapshot, with a name so that it stays until it "
        "is pruned by that. A collection under way is cancelled. No program may be writing the "
        "heap.",
    .example = "phalloc heap restore notes.heap before-import",
    .flags = (const struct flag[]){JSON_FLAG, {0}},
    .operands = "FILE SNAPSHOT",
    .min_operands = 2,
    .max_operands = 2,
    .run = restore,
};

static const char *keep, *older_than;

static struct ph_retention retention_flags(void) {
    struct ph_retention retention = {.count = older_than ? SIZE_MAX : PH_DEFAULT_KEPT};
    if (keep)
        retention.count = (size_t)number_argument("keep", keep, 0, PH_MAX_SNAPSHOTS);
    if (older_than &&
        (!ph_text_to_time((struct ph_text){older_than, strlen(older_than)}, &retention.age) ||
         !retention.age))
        usage_error("--older-than takes a time such as 90min, not '%s'", older_than);
    return retention;
}

static void choose_unretained(const struct ph_pager *pager, struct ph_retention retention) {
    const uint64_t now = ph_calendar_time();
    for (size_t index = count, newer = 0; index-- > 0;) {
        const struct ph_snapshot *snapshot = &list[index].snapshot;
        list[index].is_chosen =
            !snapshot->name[0] &&
            !ph_is_retained(retention, newer++, ph_excess(now, snapshot->state.time)) &&
            !ph_snapshot_is_in_use(pager, index);
    }
}

static void choose_named(struct ph_pager *pager, const char *which) {
    size_t index;
    must(ph_snapshot_may_drop(pager, which, &index), &pager->error);
    list[index].is_chosen = true;
}

/* On a full disk, those that have been dropped make the room to drop more. */
static bool drop(struct ph_pager *pager, const char *number) {
    return ph_snapshot_drop(pager, number) ||
           ((pager->error.code == ENOSPC || pager->error.code == EDQUOT) &&
            ph_checkpoint_and_shrink(pager) && ph_snapshot_drop(pager, number));
}

static void drop_chosen(struct ph_pager *pager) {
    for (size_t index = 0; index < count; index++) {
        char *number = text_of("%" PRIu64, list[index].snapshot.state.transaction);
        show_progress("dropping", index, 2 * count);
        must(!list[index].is_chosen || drop(pager, number), &pager->error);
        free(number);
    }
    give_space_back(pager);
}

static int prune(char **operands) {
    const struct ph_retention retention = retention_flags();
    if (operands[1] && (keep || older_than))
        usage_error("name the snapshots, or give --keep or --older-than, but not both");
    struct ph_pager *pager = open_heap(operands[0], !heap_flags.dry_run);
    read_list(pager, false);
    if (!operands[1])
        choose_unretained(pager, retention);
    for (char **which = operands + 1; *which; which++)
        choose_named(pager, *which);
    if (!heap_flags.dry_run)
        drop_chosen(pager);
    if (heap_flags.json) {
        print_json(
            json_pack("{sb so}", "is_dry_run", heap_flags.dry_run, "dropped", json_chosen()));
    } else {
        const size_t dropped = print_chosen();
        print("%s %zu snapshot%s.\n", heap_flags.dry_run ? "Would drop" : "Dropped", dropped,
              plural(dropped));
    }
    return EXIT_SUCCESS;
}

const struct command heap_prune_command = {
    .name = "prune",
    .summary = "Drop snapshots, and give their space back",
    .description =
        "Drops the snapshots that are named. If none is, it drops the older ones of those "
        "that have no name. One that is pinned or open always stays. No program may be "
        "writing the heap.",
    .example = "phalloc heap prune --dry-run --keep 1 notes.heap\n"
               "phalloc heap prune notes.heap before-import",
    .flags =
        (const struct flag[]){
            {"keep", 'k', "COUNT", "Keep this many; the default is 3 without --older-than",
             .value = &keep},
            {"older-than", 0, "TIME", "Drop those older than this, but for the newest",
             .value = &older_than},
            DRY_RUN_FLAG,
            JSON_FLAG,
            {0}},
    .operands = "FILE [SNAPSHOT...]",
    .min_operands = 1,
    .max_operands = ANY_NUMBER,
    .run = prune,
};
