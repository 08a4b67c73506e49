/*
 * Programs that define malloc and free themselves, in the executable or an earlier preload.
 *
 * Every block then ends up in the program's free. So a function that the program leaves to us takes
 * its block from the program's malloc. One that the program does define never forwards: only a
 * wrapper can be calling it, through dlsym(RTLD_NEXT). Nor do the __libc_ names.
 */
#pragma once

#include "lib/os/core/compiler.h"
#include "shim/common/family.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

/* A bit for each function, all set until forward.c, the only writer, has examined the program. */
extern PH_HIDDEN _Atomic unsigned ph_forwarding_functions;

/* False in almost every process. If true, ask the functions below. */
PH_INLINE bool ph_may_forward(enum ph_malloc_function function) {
    return PH_UNLIKELY(atomic_load_explicit(&ph_forwarding_functions, memory_order_relaxed) &
                       1U << function);
}

/* Each returns false if the call is ours to serve after all; otherwise `*result` is its result. */
bool ph_forward_allocate(enum ph_malloc_function function, size_t size, size_t alignment,
                         void **result);
bool ph_forward_reallocate(void *block, size_t size, void **result);
bool ph_forward_free(enum ph_malloc_function function, void *block);

/* Our functions under names that nothing can interpose on. Defined in malloc.c. */
void *ph_own_malloc(size_t size);
void ph_own_free(void *block);
void *ph_own_aligned_alloc(size_t alignment, size_t size);
