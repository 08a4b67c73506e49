/*
 * A roll tells whether any of some forked children still lives, with no right to open a file.
 *
 * A member holds a token (file_lock.h): a mapping, so it outlasts the closing of every descriptor,
 * passes to the member's own children, and ends with the process or at exec.
 */
#pragma once

#include "lib/os/descriptor.h"

/* It starts zeroed, which is empty. */
struct ph_roll {
    struct ph_kept file;
    bool has_members;
};

/* Makes a mapping for a token, which ph_disk_let_go gives up. False if that cannot be done. */
bool ph_roll_join(struct ph_roll *roll, void **mapping);

/* False too if that can no longer be told, because the program has closed our descriptor. */
bool ph_roll_is_empty(struct ph_roll *roll);

void ph_roll_close(struct ph_roll *roll);
