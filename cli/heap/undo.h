/*
 * The snapshots that gc and restore keep of what they replace, and the command lines that go back
 * to those or drop them. They have names, so that only their owner ever drops them.
 */
#pragma once

#include "cli/heap/heap.h"
#include "lib/persist/collect/collection.h"

/* "phalloc heap SUBCOMMAND FILE OPERANDS", to be pasted into a shell in any directory. */
char *heap_command_line(const char *subcommand, const struct ph_pager *pager, const char *operands);

/* Command lines and a name, for the caller to keep. Each is NULL if there is no such snapshot. */
struct undo {
    char *snapshot, *command; /* to before the collection freed anything */
    char *last_run_command;   /* to before its last run, if it has freed blocks in several */
    char *prune_command;      /* drops the snapshots of this collection and of earlier ones */
    bool has_other_snapshots;
};

/* Before a run's first free: keeps the latest commit, if the sweep has anything left to free. */
bool keep_before_sweep(struct ph_collection *collection, struct ph_error *error);

/* When the run has ended: drops that snapshot again if the run has freed nothing after all. */
bool settle_after_sweep(struct ph_collection *collection, struct ph_error *error);

/* Also after a failure. */
struct undo find_undo(struct ph_collection *collection);
void print_undo(FILE *stream, struct undo undo);
