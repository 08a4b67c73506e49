/* The file's header. Each update writes one copy, syncs, and writes the other: one stays intact. */
#pragma once

#include "lib/persist/pager/pager.h"

/* Whether the file has a sealed WAL, which a checkpoint has yet to copy. */
static inline bool ph_is_sealed(const struct ph_file_header *header) {
    return header->phase % 2;
}

/* Returns the stream of the WAL that takes new transactions. */
static inline unsigned ph_open_wal(const struct ph_file_header *header) {
    return header->uses_second_wal ? PH_STREAM_SECOND_WAL : PH_STREAM_WAL;
}

/* Returns the stream of the sealed WAL, if there is one. */
static inline unsigned ph_other_wal(const struct ph_file_header *header) {
    return header->uses_second_wal ? PH_STREAM_WAL : PH_STREAM_SECOND_WAL;
}

/* Reads the current copy. Fails for a foreign, newer, damaged or truncated file. */
bool ph_header_read(struct ph_pager *pager);

/* Fails for good, with ESTALE, if another writer has got past the locks and written a header. */
bool ph_header_is_current(struct ph_pager *pager);

/* Writes both copies of the first header, in a file that nobody else can see yet. */
bool ph_header_create(struct ph_pager *pager, uintptr_t address);

/*
 * Makes all earlier writes durable, and then `header`. After a failure the pager writes no more.
 * That is also all that it takes to bring a file of version 1 up to date.
 */
bool ph_header_write(struct ph_pager *pager, struct ph_file_header *header);

/* Writes the header again, which records that the whole WAL is durable. */
bool ph_header_rewrite(struct ph_pager *pager);

/* Grows a stream to at least `pages`. If it is shorter, that costs a header and two syncs. */
bool ph_pager_grow_durably(struct ph_pager *pager, unsigned stream, uint64_t pages);

/* Like ph_pager_grow_durably, and has the file system allocate disk blocks for the pages. */
bool ph_pager_preallocate(struct ph_pager *pager, unsigned stream, uint64_t pages);
