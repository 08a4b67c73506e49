/* Opens and closes persistent heaps. Opening reads the header and the WAL, and maps the rest. */
#pragma once

#include "lib/persist/heap/persistent.h"

/* With `backs_malloc`, the heap becomes the primary space, which must not have been used yet. */
struct ph_persistent *ph_persistent_open(const char *path, const struct ph_open_settings *settings,
                                         bool backs_malloc, struct ph_error *error);

/* Closes the heap, even if its last commit fails. */
bool ph_persistent_close(struct ph_persistent *heap, bool commits, struct ph_error *error);

/* Checks every page and every table. */
bool ph_persistent_verify(struct ph_persistent *heap, struct ph_error *error);

/* Makes a snapshot the latest commit of a file that nobody has open for writing. */
bool ph_persistent_restore(const char *path, const char *which, struct ph_error *error);
