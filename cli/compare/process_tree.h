/* Reads from /proc the memory and processor time of all the descendants of this process. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct process_tree {
    struct process *processes; /* all that /proc listed at the last reading, in order of id */
    size_t count;
};

struct tree_usage {
    double bytes;             /* the sum of the proportional set sizes (PSS) */
    double processor_seconds; /* so far, with that of the processes that have been waited for */
    bool is_denied;           /* the memory of some process may not be read, and is left out */
};

/*
 * Starts a tree that will hold the descendants created from now on. This process becomes their
 * subreaper, so that orphans stay in the tree, and it has to wait for those. Exits on failure.
 */
struct process_tree open_process_tree(void);
void close_process_tree(struct process_tree *tree);

/* Walks the page tables of each descendant under its mmap lock, which can delay it. */
struct tree_usage read_process_tree(struct process_tree *tree);
