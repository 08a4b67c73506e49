/* Copies one commit or snapshot to a new file, which can then receive the original's increments. */
#pragma once

#include "lib/persist/heap/view.h"
#include "lib/persist/replicate/new_file.h"

/* A failure is in the view's error if that is set, and otherwise in that of the target's pager. */
bool ph_copy(struct ph_view *view, uint64_t commit, struct ph_new_file *target, const char *path,
             void (*progress)(const char *doing, uint64_t done, uint64_t total),
             uint64_t *file_bytes);
