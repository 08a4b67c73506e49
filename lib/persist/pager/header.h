/* The file's header. Each update writes one copy, syncs, and writes the other: one stays intact. */
#pragma once

#include "lib/persist/pager/pager.h"

/* Reads the current copy. Fails for a foreign, newer, damaged or truncated file. */
bool ph_header_read(struct ph_pager *pager);

/* Fails for good, with ESTALE, if another writer has got past the locks and written a header. */
bool ph_header_is_current(struct ph_pager *pager);

/* Writes both copies of the first header, in a file that nobody else can see yet. */
bool ph_header_create(struct ph_pager *pager, uintptr_t address);

/* Makes all earlier writes durable, and then `header`. After a failure the pager writes no more. */
bool ph_header_write(struct ph_pager *pager, struct ph_file_header *header);

/* Writes the header again, which records that the whole WAL is durable. */
bool ph_header_rewrite(struct ph_pager *pager);

/* Grows a stream to at least `pages`. If it is shorter, that costs a header and two syncs. */
bool ph_pager_grow_durably(struct ph_pager *pager, unsigned stream, uint64_t pages);

/* Like ph_pager_grow_durably, and has the file system allocate disk blocks for the pages. */
bool ph_pager_preallocate(struct ph_pager *pager, unsigned stream, uint64_t pages);
