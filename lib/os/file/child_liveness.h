/*
 * Tells a parent whether any of a set of forked children still lives, without opening a file by
 * name.
 *
 * Each child holds a shared mapping of one memfd, which cannot be sealed against writes while any
 * such mapping exists. A mapping outlasts the closing of every descriptor, passes to the child's
 * own children, and ends with the process or at exec.
 */
#pragma once

#include "lib/os/file/descriptor.h"

/* All zeroes means no children. */
struct ph_child_liveness {
    struct ph_kept_fd file;
    bool has_children;
};

/* Makes a mapping for a child to inherit. Returns false on failure. */
bool ph_child_liveness_add(struct ph_child_liveness *children, void **mapping);

/* Unmaps such a mapping, unless it is NULL, and sets it to NULL. */
void ph_child_liveness_remove(void **mapping);

/* Also returns false if the answer is unknown because the program has closed our descriptor. */
bool ph_child_liveness_all_gone(struct ph_child_liveness *children);

void ph_child_liveness_close(struct ph_child_liveness *children);
