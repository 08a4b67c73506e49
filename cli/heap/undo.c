#include "cli/heap/undo.h"

#include "lib/persist/pager/history.h"
#include "lib/persist/pager/snapshots.h"

#include <inttypes.h>
#include <string.h>

/* The rest of the name tells one collection from another, and then its later runs. */
#define GC_PREFIX "before-gc-"

/* One for the snapshot, and one for the commit that restoring it replaces. */
enum { SNAPSHOTS_TO_UNDO = 2 };

/* The snapshot that this run has kept, or NULL; and how many blocks had been freed by then. */
static char *kept;
static uint64_t freed_before;

char *heap_command_line(const char *subcommand, const struct ph_pager *pager,
                        const char *operands) {
    char *found =
        strchr(program_invocation_name, '/') ? realpath(program_invocation_name, NULL) : NULL;
    char *program = shell_word(found ? found : program_invocation_name);
    char *path = shell_word(pager->disk.path);
    char *line = text_of("%s heap %s %s %s", program, subcommand, path, operands);
    free(found);
    free(program);
    free(path);
    return line;
}

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

struct name {
    char text[PH_SNAPSHOT_NAME_SIZE];
};

/* The token lasts from run to run. */
static struct name first_name(const struct ph_collection *collection) {
    struct name name;
    (void)snprintf(name.text, sizeof name.text, GC_PREFIX "%08" PRIx32,
                   (uint32_t)(collection->record.token >> 1));
    return name;
}

static bool keep(struct ph_pager *pager, const struct ph_collection *collection) {
    const struct name first = first_name(collection);
    struct ph_file_state state;
    if (!ph_snapshots_load(pager))
        return false;
    /* A run that was stopped before it freed anything has left a snapshot with nothing to undo. */
    if (!collection->record.freed.blocks && !ph_snapshot_drop(pager, first.text) &&
        pager->error.code != ENOENT && pager->error.code != EBUSY)
        return false;
    if (ph_snapshot_count(pager) + SNAPSHOTS_TO_UNDO > PH_MAX_SNAPSHOTS)
        return PH_FAIL(&pager->error, EMLINK,
                       "it has %zu snapshots of %d, and an undo needs room for %d more",
                       ph_snapshot_count(pager), PH_MAX_SNAPSHOTS, SNAPSHOTS_TO_UNDO);
    kept = ph_snapshot_find(pager, first.text, &state)
               ? text_of("%s-%" PRIu64, first.text, pager->session.state.transaction + 1)
               : text_of("%s", first.text);
    freed_before = collection->record.freed.blocks;
    return ph_snapshot_create(pager, kept, (struct ph_retention){.count = SIZE_MAX});
}

bool keep_before_sweep(struct ph_collection *collection, struct ph_error *error) {
    struct ph_persistent *heap = collection->heap;
    const struct ph_disk_progress *progress = &collection->marker.progress;
    const struct ph_collection_status *record = &collection->record;
    if (progress->lost_pages ||
        progress->unreached.blocks == record->freed.blocks + record->spared.blocks)
        return true;
    return ph_persistent_leave(heap, ph_persistent_enter(heap) && keep(&heap->pager, collection),
                               error);
}

bool settle_after_sweep(struct ph_collection *collection, struct ph_error *error) {
    struct ph_persistent *heap = collection->heap;
    return !kept || collection->record.freed.blocks != freed_before ||
           ph_persistent_leave(
               heap, ph_persistent_enter(heap) && ph_snapshot_drop(&heap->pager, kept), error);
}

static struct undo search(const struct ph_pager *pager, const char *first) {
    struct undo undo = {0};
    char *droppable = NULL;
    for (size_t index = 0; index < ph_snapshot_count(pager); index++) {
        const char *name = ph_snapshot_at(pager, index)->name;
        char *word = shell_word(name);
        if (starts_with(name, GC_PREFIX) && !ph_snapshot_is_in_use(pager, index))
            append(&droppable, "%s%s", droppable ? " " : "", word);
        else
            undo.has_other_snapshots = true;
        if (starts_with(name, first) && !undo.snapshot) {
            undo.snapshot = text_of("%s", name);
            undo.command = heap_command_line("restore", pager, word);
        } else if (kept && strcmp(name, kept) == 0) {
            undo.last_run_command = heap_command_line("restore", pager, word);
        }
        free(word);
    }
    undo.prune_command = droppable ? heap_command_line("prune", pager, droppable) : NULL;
    free(droppable);
    return undo;
}

struct undo find_undo(struct ph_collection *collection) {
    struct ph_persistent *heap = collection->heap;
    struct undo undo = {0};
    if (ph_persistent_enter(heap) && ph_snapshots_load(&heap->pager))
        undo = search(&heap->pager, first_name(collection).text);
    ph_unlock(heap->pager.lock);
    return undo;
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
