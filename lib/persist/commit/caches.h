/* Blocks in the threads' caches are free in a commit. All of this needs every lock. */
#pragma once

#include "lib/persist/heap/persistent.h"

/* Marks cached blocks free in their spans. ph_caches_mark_used must follow, even on failure. */
bool ph_caches_mark_free(struct ph_persistent *heap);
void ph_caches_mark_used(struct ph_persistent *heap);

/* Returns a hash of the caches, which shows whether a running thread has changed one. */
uint64_t ph_caches_digest(const struct ph_persistent *heap);
