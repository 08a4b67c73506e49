/*
 * A base page that the WAL has only differences from is the only copy of its other bytes, and a
 * crash may garble a page that is being written. So a checkpoint writes such pages twice, in
 * batches: to the double-write area, which follows the sealed WAL, and after a sync to their own
 * places. It syncs again before it overwrites the area with the next batch.
 *
 * Every intact page in the area is therefore the last version in the sealed WAL, whichever batch
 * has left it, and a base page can be garbled only while the area has it.
 */
#pragma once

#include "lib/persist/pager/pager.h"

enum {
    PH_MIN_DOUBLE_WRITE_PAGES = 2, /* a record of one page is enough to make progress */
    PH_DOUBLE_WRITE_PAGES = PH_DOUBLE_WRITE_RECORDS * (1 + PH_WAL_RECORD_ENTRIES),
};

struct ph_double_write {
    struct ph_pager *pager;
    size_t limit;          /* of a batch, in pages */
    size_t records, pages; /* of this batch, that have been written */
    bool area_is_needed;   /* base pages that were copied from it have not been synced */
};

/*
 * Starts by finishing the batch that an earlier attempt may have left. Uses the pager's `record`.
 */
bool ph_double_write_begin(struct ph_double_write *writer, struct ph_pager *pager, size_t limit);

bool ph_double_write_add(struct ph_double_write *writer, ph_page_id page,
                         struct ph_page_version version);

/* Writes the last batch to its base pages, and leaves it to the caller to sync those. */
bool ph_double_write_end(struct ph_double_write *writer);

/* Reads a page from the area. `bytes` is overwritten even if it is not found. */
bool ph_double_write_find(struct ph_pager *pager, ph_page_id page, void *bytes, bool *found);
