/* Blocks in the threads' caches are free in a commit. All of this needs every lock. */
#pragma once

#include "lib/persist/heap/persistent.h"

/*
 * Has the spans take cached blocks for free until ph_caches_mark_used, which follows a failure too.
 */
bool ph_caches_mark_free(struct ph_persistent *heap);
void ph_caches_mark_used(struct ph_persistent *heap);

/* It changes if a thread that is not stopped changes its cache. */
uint64_t ph_caches_digest(const struct ph_persistent *heap);
