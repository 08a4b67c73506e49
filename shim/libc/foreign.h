/*
 * Pointers from outside the heap. We never read through one. If another allocator is in use, such
 * as a jemalloc that the program reaches by mallocx, the call goes to it. If none is, the pointer
 * is a bug in the program, and the process aborts with one line.
 */
#pragma once

#include "lib/os/core/compiler.h"

#include <stddef.h>

PH_COLD void ph_foreign_free(void *block);
PH_COLD void *ph_foreign_reallocate(void *block, size_t size);
PH_COLD size_t ph_foreign_usable_size(void *block);

/* Notes the next allocator's functions. Call this before glibc's symbols stop leading to them. */
void ph_foreign_prepare(void);
