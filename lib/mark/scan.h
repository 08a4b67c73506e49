/*
 * What one worker does: it scans blocks and ranges, and marks (try_mark.h) what they point to.
 *
 * Short blocks are prefetched in batches, copied side by side, and filtered as one. A lone chain,
 * such as a linked list, is followed block by block. Long blocks and ranges go through the page
 * reader, since parts of them may be protected or blank.
 */
#pragma once

#include "lib/mark/workers.h"

/* Does a worker's part in a run: takes work until there is none. */
void ph_scan_work(struct ph_worker *worker);

/* These three leave the blocks that they mark on the worker's stack. */
void ph_scan_bytes(void *worker, const char *bytes, size_t size); /* a ph_bytes_visitor */
void ph_scan_block(struct ph_worker *worker, size_t offset, size_t size);
size_t ph_scan_root(struct ph_worker *worker, const struct ph_page_reader *pages,
                    struct ph_scan_range range); /* returns the bytes that it read */
