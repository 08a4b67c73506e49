/* phalloc heap snapshots, restore and prune */
#include "cli/heap/undo.h"
#include "lib/base/text.h"
#include "lib/os/core/clock.h"
#include "policies/persist/retention.h"

#include <inttypes.h>

static struct ph_tool_snapshots list;
static bool is_chosen[PH_MAX_SNAPSHOTS];

static json_t *json_chosen(void) {
    json_t *array = need(json_array());
    for (size_t index = 0; index < list.count; index++) {
        const struct ph_snapshot *snapshot = &list.items[index].snapshot;
        if (is_chosen[index])
            json_push(array, "{so so ss sb so}", "number", json_count(snapshot->state.transaction),
                      "name", json_text(snapshot->name[0] ? snapshot->name : NULL), "time",
                      time_text(snapshot->state.time).text, "is_pinned", snapshot->pinned != 0,
                      "own_bytes", json_count(list.items[index].own_bytes));
    }
    return array;
}

/* Prints a table of the chosen snapshots, and returns how many there are. */
static size_t print_chosen(void) {
    size_t printed = 0;
    for (size_t index = 0; index < list.count; index++) {
        const struct ph_snapshot *snapshot = &list.items[index].snapshot;
        if (!is_chosen[index])
            continue;
        if (!printed++)
            print("%8s  %-20s  %10s  %-6s  %s\n", "number", "committed", "own bytes", "pinned",
                  "name");
        print("%8" PRIu64 "  %-20s  %10s  %-6s  %s\n", snapshot->state.transaction,
              time_text(snapshot->state.time).text, BYTES(list.items[index].own_bytes),
              snapshot->pinned ? "yes" : "no", shown(snapshot->name).text);
    }
    return printed;
}

static int snapshots(char **operands) {
    must(ph_tool_open(operands[0], false));
    must(ph_tool_snapshots(true, &list));
    memset(is_chosen, true, sizeof is_chosen);
    if (as_json)
        print_json(json_chosen());
    else if (!print_chosen())
        print("The heap has no snapshots.\n");
    return EXIT_SUCCESS;
}

const struct command heap_snapshots = {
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

static void give_space_back(void) {
    show_progress("tidying", 1, 2);
    must(ph_tool_shrink());
    hide_progress();
}

/* Names the snapshot of the replaced commit, which would otherwise expire after a few more. */
static void name_replaced(const char *number) {
    char *name = text_of("before-restore-%s", number),
         *suffix = text_of("; so snapshot %s has no name, and may expire", number);
    if (!ph_tool_rename_snapshot(number, name))
        complain(suffix);
    free(suffix);
    free(name);
}

static int restore(char **operands) {
    struct ph_file_state wanted;
    must(ph_tool_open(operands[0], true));
    show_progress("restoring", 0, 2);
    must(ph_tool_restore(operands[1], &wanted) && ph_tool_snapshots(false, &list));
    const struct ph_snapshot *newest = &list.items[list.count - 1].snapshot;
    const uint64_t kept = newest->state.transaction;
    char *number = text_of("%" PRIu64, kept),
         *undo = kept != wanted.transaction ? heap_command_line("restore", number) : NULL;
    if (undo && !newest->name[0])
        name_replaced(number);
    give_space_back();
    if (as_json)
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

const struct command heap_restore = {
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

static void choose_unretained(struct ph_retention retention) {
    const uint64_t now = ph_calendar_time();
    for (size_t index = list.count, newer = 0; index-- > 0;) {
        const struct ph_snapshot *snapshot = &list.items[index].snapshot;
        is_chosen[index] =
            !snapshot->name[0] &&
            !ph_is_retained(retention, newer++, ph_excess(now, snapshot->state.time)) &&
            !list.items[index].is_in_use;
    }
}

static void drop_chosen(void) {
    for (size_t index = 0; index < list.count; index++) {
        char *number = text_of("%" PRIu64, list.items[index].snapshot.state.transaction);
        show_progress("dropping", index, 2 * list.count);
        must(!is_chosen[index] || ph_tool_drop_snapshot(number));
        free(number);
    }
    give_space_back();
}

static int prune(char **operands) {
    const struct ph_retention retention = retention_flags();
    if (operands[1] && (keep || older_than))
        usage_error("name the snapshots, or give --keep or --older-than, but not both");
    must(ph_tool_open(operands[0], !heap_flags.dry_run));
    must(ph_tool_snapshots(true, &list));
    if (!operands[1])
        choose_unretained(retention);
    for (char **which = operands + 1; *which; which++) {
        size_t index;
        must(ph_tool_may_drop_snapshot(*which, &index));
        is_chosen[index] = true;
    }
    if (!heap_flags.dry_run)
        drop_chosen();
    if (as_json) {
        print_json(
            json_pack("{sb so}", "is_dry_run", heap_flags.dry_run, "dropped", json_chosen()));
    } else {
        const size_t dropped = print_chosen();
        print("%s %zu snapshot%s.\n", heap_flags.dry_run ? "Would drop" : "Dropped", dropped,
              plural(dropped));
    }
    return EXIT_SUCCESS;
}

const struct command heap_prune = {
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
