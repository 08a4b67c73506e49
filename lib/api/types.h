/* Typed allocation, for the other files of the API. */
#pragma once

#include "lib/heap/type.h"

/* As ph_gc_allocate_slow, for when ph_typed_allocate_cached has returned NULL. */
void *ph_gc_allocate_typed_slow(const struct ph_type *type, size_t size);
