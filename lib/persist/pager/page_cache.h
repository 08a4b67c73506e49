/*
 * A page cache holds pages of one stream in memory. Each is read and checked on first use, and is
 * never evicted. A pointer into a cache lasts until the next call on that cache.
 */
#pragma once

#include "lib/persist/pager/pager.h"

static inline void ph_page_cache_init(struct ph_page_cache *cache, struct ph_pager *pager,
                                      unsigned stream) {
    cache->pager = pager;
    cache->stream = stream;
}

/* Returns the bytes from an offset in the stream to the end of their page. */
const void *ph_page_cache_read(struct ph_page_cache *cache, uint64_t offset);

/* Returns whether a page is known to be neither loaded nor in the file. It loads nothing. */
bool ph_page_cache_is_absent(struct ph_page_cache *cache, uint64_t index);

/* Stores bytes within one page, and marks the page as dirty if they differ. */
bool ph_page_cache_write(struct ph_page_cache *cache, uint64_t offset, const void *bytes,
                         size_t size);

/* Marks a page as dirty, and returns it. */
void *ph_page_cache_modify(struct ph_page_cache *cache, uint64_t index);

/* Returns a page that is loaded. */
static inline void *ph_cached_page(const struct ph_page_cache *cache, uint64_t index) {
    return (char *)cache->pages.data + index * PH_PAGE;
}

/* Drops one page, dirty or not. */
void ph_page_cache_forget(struct ph_page_cache *cache, uint64_t index);

/* Drops every page, dirty or not. */
void ph_page_cache_clear(struct ph_page_cache *cache);
