/* The calls on blocks in runtime.h, which describes them. Most have a fast path of their own. */
#pragma once

#include "lib/gc/weak/weak.h"
#include "lib/heap/type.h"

void *ph_runtime_allocate_scanned(size_t size);
void *ph_runtime_allocate_pointer_free(size_t size);
void *ph_runtime_allocate_typed(const struct ph_type *type, size_t size);
void ph_runtime_allocate_list(size_t size, bool is_scanned, void **list);
size_t ph_runtime_free_cached(void *block);
void *ph_runtime_resize_cached(void *block, size_t size, size_t *old_size);
bool ph_runtime_swap_finalizer(void *block, struct ph_finalizer *finalizer);
