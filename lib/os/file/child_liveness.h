/*
 * A roll tells whether any of some forked children still lives, with no right to open a file.
 *
 * A member holds a token (file_lock.h): a mapping, so it outlasts the closing of every descriptor,
 * passes to the member's own children, and ends with the process or at exec.
 */
#pragma once

#include "lib/os/file/descriptor.h"

/* It starts zeroed, which is empty. */
struct ph_child_liveness {
    struct ph_kept_fd file;
    bool has_members;
};

/* Makes a mapping for a token, which ph_file_lock_release gives up. False if that cannot be done.
 */
bool ph_child_liveness_add(struct ph_child_liveness *roll, void **mapping);

/* False too if that can no longer be told, because the program has closed our descriptor. */
bool ph_child_liveness_all_gone(struct ph_child_liveness *roll);

void ph_child_liveness_close(struct ph_child_liveness *roll);
