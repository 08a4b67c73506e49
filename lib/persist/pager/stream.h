/* Streams: where their pages lie in the file, and all reading, writing and syncing of them. */
#pragma once

#include "lib/persist/pager/pager.h"
#include "policies/arithmetic.h"

/* Returns how many pages the stream's extents hold. */
uint64_t ph_stream_capacity(const struct ph_file_header *header, unsigned stream);

/* Runs the loop's body, which must not `break`, for each page of the first `streams` streams. */
#define PH_FOR_EACH_PAGE(page, header, streams)                \
    for (unsigned stream_ = 0; stream_ < (streams); stream_++) \
        for (ph_page_id page = ph_page_in(stream_, 0);         \
             ph_index_of(page) < ph_stream_capacity(header, stream_); (page)++)

struct ph_file_range {
    uint64_t offset, pages;
    uint64_t skipped; /* the pages before this range, in PH_FOR_EACH_FILE_RANGE */
};

/* Returns as many of `count` pages as are contiguous in the file. All must be within capacity. */
struct ph_file_range ph_stream_file_range(const struct ph_file_header *header, ph_page_id first,
                                          uint64_t count);

/* Runs the loop's body for each contiguous range of `count` pages. */
#define PH_FOR_EACH_FILE_RANGE(range, header, first, count) \
    for (struct ph_file_range range = {0}; ph_next_file_range(header, first, count, &(range));)
bool ph_next_file_range(const struct ph_file_header *header, ph_page_id first, uint64_t count,
                        struct ph_file_range *range);

/* Adds extents, in `header` only, until the stream holds `pages`. False at the format's limit. */
bool ph_stream_extend(struct ph_file_header *header, unsigned stream, uint64_t pages);

/* Returns whether all extents are within the file, and disjoint. */
bool ph_streams_are_valid(const struct ph_file_header *header);

/* Returns whether the data can have this length. */
bool ph_is_valid_length(const struct ph_file_header *header, uint64_t slices);

/* Reads pages without checking them. */
bool ph_stream_read(struct ph_pager *pager, ph_page_id first, size_t count, void *bytes);

/* The rest release the pager's lock while they wait for the kernel. */

bool ph_stream_write(struct ph_pager *pager, ph_page_id first, size_t count, const void *bytes);
bool ph_write_header_page(struct ph_pager *pager, unsigned copy, const void *bytes);

/* Frees the pages' disk blocks, where the file system can. `count` may exceed the capacity. */
void ph_stream_punch(struct ph_pager *pager, ph_page_id first, uint64_t count);

/* After a failed sync the pager writes no more: the kernel may have dropped the dirty pages. */
bool ph_pager_sync(struct ph_pager *pager, const char *purpose);
bool ph_pager_sync_directory(struct ph_pager *pager);

/* Returns room for a page in the write batch. The page is written only if ph_batch_add follows. */
void *ph_batch_reserve(struct ph_pager *pager, ph_page_id page);
static inline void ph_batch_add(struct ph_pager *pager) {
    pager->batch.count++;
}
bool ph_batch_flush(struct ph_pager *pager);
