/*
 * Sheets: the pages of a stream of tables, in memory. Each is read and checked on first use.
 * A pointer into them lasts until the next call on the same sheets.
 */
#pragma once

#include "lib/persist/pager/pager.h"

/* What lies at a byte offset in the stream, up to the end of that page. */
const void *ph_page_cache_read(struct ph_pager *pager, struct ph_page_cache *sheets,
                               uint64_t offset);

/* Stores bytes within one page, and notes the page as changed if they differ. */
bool ph_page_cache_write(struct ph_pager *pager, struct ph_page_cache *sheets, uint64_t offset,
                         const void *bytes, size_t size);

/* Notes a page as changed, and returns it. */
void *ph_page_cache_modify(struct ph_pager *pager, struct ph_page_cache *sheets, uint64_t index);

/* Of a page that is loaded. */
static inline void *ph_cached_page(const struct ph_page_cache *sheets, uint64_t index) {
    return (char *)sheets->pages.data + index * PH_PAGE;
}

/* Forgets every page, changed or not. */
void ph_page_cache_clear(struct ph_page_cache *sheets);
