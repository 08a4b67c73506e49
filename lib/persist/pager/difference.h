/* A difference between two versions of a page: runs of the newer one's words (format.h). */
#pragma once

#include "lib/persist/pager/format.h"

/* Returns the size of the difference: 0 if none, and above PH_MAX_DIFFERENCE if it does not fit. */
size_t ph_difference_encode(const void *old, const void *new, char out[PH_MAX_DIFFERENCE]);

/* Whether the bytes are whole runs that lie within a page. */
bool ph_difference_is_valid(const char *difference, size_t size);

/* Applying a difference to the newer version, or to a mixture of the two, also gives the newer. */
void ph_difference_apply(const char *difference, size_t size, void *page);
