/*
 * Controls what a forked copy of the process inherits, and restores the huge pages that
 * copy-on-write has split. Helper tasks may call all of it.
 */
#pragma once

#include "lib/os/core/metadata.h"

/*
 * Sets whether forked copies get a range. If they do not, writes to it take no copy-on-write fault.
 */
void ph_set_inherited(struct ph_range range, bool inherited);

bool ph_is_page_mapped(uintptr_t page);

/* Returns false if the system has huge pages switched off, a setting that ph_collapse ignores. */
bool ph_may_collapse(void);

/*
 * Makes one huge page of a chunk whose pages are all resident. Returns false if the kernel refuses.
 */
bool ph_collapse(struct ph_range chunk);
