/* What a copy of the process inherits, and what making one costs the original. Tasks may call it.
 */
#pragma once

#include "lib/os/core/metadata.h"

/* Zeroed memory that a copy shares, or NULL. It is not an area, and ph_unmap frees it. */
void *ph_map_shared(size_t size);

/* A range that copies lack is not shared with them, and so is written without a fault. */
void ph_set_inherited(struct ph_range range, bool inherited);

bool ph_is_page_mapped(uintptr_t page);

/* False if the system has huge pages switched off, which the next call would not heed. */
bool ph_may_collapse(void);

/* Makes one huge page of a chunk whose pages are all resident. False if the kernel will not. */
bool ph_collapse(struct ph_range chunk);
