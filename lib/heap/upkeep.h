/*
 * The work that gives memory back, with no thread and no timer: draining the caches of sleeping
 * threads (thread/drain.h), and purging (reclaim/purge.h).
 */
#pragma once

#include "lib/heap/space/types.h"

/* Does whatever is due. Slow paths call this last, with no lock held. */
void ph_upkeep(struct ph_space *space);
