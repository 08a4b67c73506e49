/* The header, whose two copies are written one after the other so that one is always whole. */
#pragma once

#include "lib/persist/store.h"

/* Reads the better copy, and tells a foreign, newer, damaged or truncated file. */
bool ph_header_read(struct ph_store *store);

/* ESTALE, and the store is broken: another writer has got past the locks. */
bool ph_header_is_current(struct ph_store *store);

/* Writes both copies, for a file that nobody can see yet. */
bool ph_header_create(struct ph_store *store, uintptr_t address);

/* Makes durable all that was written before, and then `header`. A failure breaks the store. */
bool ph_header_write(struct ph_store *store, struct ph_header *header);

/* Writes the header again as it is, but vouching for the whole log. */
bool ph_header_renew(struct ph_store *store);

/* Makes sure that the stream has room, and that the header on disk says so. */
bool ph_header_reserve(struct ph_store *store, unsigned stream, uint64_t pages);

/* The same, and that the disk has blocks for those pages. */
bool ph_header_set_aside(struct ph_store *store, unsigned stream, uint64_t pages);
