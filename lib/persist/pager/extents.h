/* Where a stream's pages lie in the file, by the extents that a header gives it. */
#pragma once

#include "lib/persist/pager/format.h"

#include <stdbool.h>

/* How many pages the stream has room for. */
uint64_t ph_stream_capacity(const struct ph_file_header *header, unsigned stream);

/* As many of `count` pages, which the stream has room for, as lie together in the file. */
struct ph_file_range {
    uint64_t offset, pages;
};
struct ph_file_range ph_stream_file_range(const struct ph_file_header *header, ph_page_id first,
                                          uint64_t count);

/*
 * Gives the stream extents, in `header` only, until it has room. False if it cannot have so many.
 */
bool ph_stream_extend(struct ph_file_header *header, unsigned stream, uint64_t pages);

/* Whether the extents are within the file, and apart. */
bool ph_streams_are_valid(const struct ph_file_header *header);
