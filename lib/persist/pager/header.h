/* The header, whose two copies are written one after the other so that one is always whole. */
#pragma once

#include "lib/persist/pager/pager.h"

/* Reads the better copy, and tells a foreign, newer, damaged or truncated file. */
bool ph_header_read(struct ph_pager *pager);

/* ESTALE, and the store is broken: another writer has got past the locks. */
bool ph_header_is_current(struct ph_pager *pager);

/* Writes both copies, for a file that nobody can see yet. */
bool ph_header_create(struct ph_pager *pager, uintptr_t address);

/* Makes durable all that was written before, and then `header`. A failure breaks the store. */
bool ph_header_write(struct ph_pager *pager, struct ph_file_header *header);

/* Writes the header again as it is, but vouching for the whole log. */
bool ph_header_rewrite(struct ph_pager *pager);

/* Makes sure that the stream has room, and that the header on disk says so. */
bool ph_pager_reserve(struct ph_pager *pager, unsigned stream, uint64_t pages);

/* The same, and that the disk has blocks for those pages. */
bool ph_pager_preallocate(struct ph_pager *pager, unsigned stream, uint64_t pages);
