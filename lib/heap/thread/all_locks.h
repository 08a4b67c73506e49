/* For work at exit, which a signal handler may have called for in the middle of an allocation. */
#pragma once

#include <stdbool.h>

/*
 * Whether some lock of the allocator's is never seen free. It may then be this thread's own, with
 * the heap half changed under it. With several threads, that answer takes some seconds.
 */
bool ph_has_interrupted_allocator(void);
