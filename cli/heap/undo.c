#include "cli/heap/undo.h"
#include <err.h>
#include <errno.h>
#include <inttypes.h>

/* A snapshot's name is this prefix, the collection's token, and in a later run its own number. */
#define GC_PREFIX "before-gc-"
#define NOTHING_FREED                                                                          \
    "; so this run has freed nothing. With --no-snapshot it needs no snapshot, but cannot be " \
    "undone"

/* One for the snapshot, and one for the commit that restoring it replaces. */
enum { SNAPSHOTS_TO_UNDO = 2 };

/* The snapshot that this run has kept, or NULL; and how many blocks had been freed by then. */
static char *kept;
static uint64_t freed_before;
static struct ph_tool_snapshots list;

char *heap_command_line(const char *subcommand, const char *operands) {
    char *found =
        strchr(program_invocation_name, '/') ? realpath(program_invocation_name, NULL) : NULL;
    char *program = shell_word(found ? found : program_invocation_name);
    char *path = shell_word(ph_tool_absolute_path());
    char *line = text_of("%s heap %s %s %s", program, subcommand, path, operands);
    free(found);
    free(program);
    free(path);
    return line;
}

const char *undo_snapshot_name(uint64_t token) {
    static char name[PH_SNAPSHOT_NAME_SIZE];
    (void)snprintf(name, sizeof name, GC_PREFIX "%08" PRIx32, (uint32_t)(token >> 1));
    return name;
}

static const char *first_name(void) {
    return undo_snapshot_name(ph_tool_findings().status.token);
}

int snapshot_before_sweep(void) {
    const struct ph_tool_findings found = ph_tool_findings();
    const char *first = first_name();
    free(kept);
    kept = NULL;
    freed_before = found.status.freed.blocks;
    if (found.progress->lost_pages ||
        found.progress->unreached.blocks == freed_before + found.status.spared.blocks)
        return 0;
    /* A run that was stopped before it freed anything has left a snapshot with nothing to undo. */
    if ((!freed_before && !ph_tool_drop_snapshot(first) && ph_tool_error().code != ENOENT &&
         ph_tool_error().code != EBUSY) ||
        !ph_tool_snapshots(false, &list))
        return complain(NOTHING_FREED);
    if (list.count + SNAPSHOTS_TO_UNDO > PH_MAX_SNAPSHOTS) {
        hide_progress();
        warnx("%s: it has %zu snapshots of %d, and an undo needs room for %d more" NOTHING_FREED,
              ph_tool_error().path, list.count, PH_MAX_SNAPSHOTS, SNAPSHOTS_TO_UNDO);
        return EXIT_FAILURE;
    }
    kept = text_of("%s", first);
    for (size_t index = 0; index < list.count; index++)
        if (strcmp(list.items[index].snapshot.name, first) == 0)
            append(&kept, "-%" PRIu64, list.next_number);
    return ph_tool_create_snapshot(kept) ? 0 : complain(NOTHING_FREED);
}

bool drop_snapshot_if_nothing_freed(void) {
    return !kept || ph_tool_findings().status.freed.blocks != freed_before ||
           ph_tool_drop_snapshot(kept);
}

struct undo find_undo(void) {
    struct undo undo = {0};
    char *droppable = NULL;
    if (!ph_tool_findings().is_collection || !ph_tool_snapshots(false, &list))
        return undo;
    for (size_t index = 0; index < list.count; index++) {
        const char *name = list.items[index].snapshot.name;
        char *word = shell_word(name);
        if (starts_with(name, GC_PREFIX) && !list.items[index].is_in_use)
            append(&droppable, "%s%s", droppable ? " " : "", word);
        else
            undo.has_other_snapshots = true;
        if (starts_with(name, first_name()) && !undo.snapshot) {
            undo.snapshot = text_of("%s", name);
            undo.command = heap_command_line("restore", word);
        } else if (kept && strcmp(name, kept) == 0) {
            undo.last_run_command = heap_command_line("restore", word);
        }
        free(word);
    }
    undo.prune_command = droppable ? heap_command_line("prune", droppable) : NULL;
    free(droppable);
    return undo;
}

void free_undo(struct undo undo) {
    free(undo.snapshot);
    free(undo.command);
    free(undo.last_run_command);
    free(undo.prune_command);
}

void print_undo(FILE *stream, struct undo undo) {
    if (undo.command)
        print_to(stream,
                 "\nThe heap as it was before is snapshot %s. To undo the collection:\n  %s\n",
                 shown(undo.snapshot).text, undo.command);
    if (undo.last_run_command)
        print_to(stream,
                 "That also undoes what programs have committed since it was first stopped. To "
                 "undo only this run:\n  %s\n",
                 undo.last_run_command);
    if (undo.prune_command)
        print_to(stream,
                 "%sFreed blocks stay on disk in the snapshots that gc has kept. To get the space "
                 "back, with no undo after that:\n  %s\n%s",
                 undo.command ? "" : "\n", undo.prune_command,
                 undo.has_other_snapshots ? "The heap's other snapshots may hold some of it too.\n"
                                          : "");
}
