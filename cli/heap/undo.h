/*
 * The snapshots that gc and restore keep of what they replace, and the command lines that restore
 * or drop them. The snapshots have names, so they never expire.
 */
#pragma once

#include "cli/heap/heap.h"

/* Returns "phalloc heap SUBCOMMAND FILE OPERANDS", to be pasted into a shell in any directory. */
char *heap_command_line(const char *subcommand, const char *operands);

/* Each string is NULL if there is no such snapshot. */
struct undo {
    char *snapshot, *command; /* goes back to before the collection freed anything */
    char *last_run_command;   /* goes back to before its last run, if several freed blocks */
    char *prune_command;      /* drops the snapshots of this collection and of earlier ones */
    bool has_other_snapshots;
};

/* Returns the name of the snapshot of a collection's first run, until the next call. */
const char *undo_snapshot_name(uint64_t token);

/* Keeps the latest commit, if there is garbage. Returns 0, or reports why not, as `complain`. */
int snapshot_before_sweep(void);
bool drop_snapshot_if_nothing_freed(void);

/* Finds the collection's snapshots, even after a failure. A dry run has none. */
struct undo find_undo(void);
void free_undo(struct undo undo);
void print_undo(FILE *stream, struct undo undo);
