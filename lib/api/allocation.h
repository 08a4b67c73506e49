/* What the files that implement the collector's calls share. */
#pragma once

#include "lib/heap/space/kind.h"

/* Allocates past the cache: may run a cycle, finalizers and the handler for lack of memory. */
void *ph_gc_allocate_slow(size_t size, enum ph_kind kind, size_t alignment);
