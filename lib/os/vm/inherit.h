/*
 * Controls what a forked copy of the process inherits, and restores the huge pages that
 * copy-on-write has split. Tasks (task.h) may call all of it.
 */
#pragma once

#include "lib/os/core/metadata.h"

/* Sets whether forked copies get a range. If not, writing it causes no copy-on-write. */
void ph_set_inherited(struct ph_range range, bool inherited);

bool ph_is_page_mapped(uintptr_t page);

/* Returns false if the system has huge pages switched off, a setting that ph_collapse ignores. */
bool ph_may_collapse(void);

/* Makes one huge page of a wholly resident range. Returns false if the kernel refuses. */
bool ph_collapse(struct ph_range chunk);
