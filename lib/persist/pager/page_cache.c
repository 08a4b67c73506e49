#include "lib/persist/pager/page_cache.h"

#include "lib/persist/pager/checksum.h"
#include "lib/persist/pager/stream.h"
#include "lib/persist/pager/wal_index.h"

#include <string.h>

/* Reads a page of checksums, whose base page is checked against its own embedded checksum. */
static bool read_checksums(struct ph_pager *pager, ph_page_id page, void *bytes) {
    const struct ph_wal_index_entry *entry = ph_wal_index_latest(pager, page);
    if (entry)
        return ph_pager_read_version(pager, page, entry->version, bytes);
    if (ph_index_of(page) >=
        pager->header.checksum_pages[ph_stream_of(page) - PH_STREAM_CHECKSUMS]) {
        memset(bytes, 0, PH_PAGE);
        return true;
    }
    return ph_stream_read(pager, page, 1, bytes) &&
           (ph_embedded_checksum_matches(bytes, page ^ pager->header.identity) ||
            PH_DAMAGED(&pager->error, "a page of checksums fails its own"));
}

static bool load(struct ph_page_cache *cache, uint64_t index) {
    struct ph_pager *pager = cache->pager;
    ph_pager_assert_locked(pager);
    if (ph_bitset_has(&cache->loaded, index))
        return true;
    if (!ph_metadata_grow(&cache->pages, (index + 1) * PH_PAGE) ||
        !ph_bitset_reserve(&cache->loaded, index + 1) ||
        !ph_bitset_reserve(&cache->dirty, index + 1))
        return ph_error_no_memory(&pager->error);
    const ph_page_id page = ph_page_in(cache->stream, index);
    const uint64_t as_of = cache->stream == PH_STREAM_CATALOG ? PH_LATEST : pager->session.as_of;
    if (cache->stream < PH_CONTENT_STREAMS
            ? !ph_pager_read(pager, page, as_of, ph_cached_page(cache, index))
            : !read_checksums(pager, page, ph_cached_page(cache, index)))
        return false;
    ph_bitset_insert(&cache->loaded, index);
    return true;
}

const void *ph_page_cache_read(struct ph_page_cache *cache, uint64_t offset) {
    return load(cache, offset / PH_PAGE) ? (char *)cache->pages.data + offset : NULL;
}

bool ph_page_cache_is_absent(struct ph_page_cache *cache, uint64_t index) {
    if (ph_bitset_has(&cache->loaded, index))
        return false;
    if (ph_bitset_has(&cache->absent, index))
        return true;
    struct ph_page_version version;
    if (!ph_pager_ensure_open(cache->pager) ||
        !ph_pager_locate(cache->pager, ph_page_in(cache->stream, index), PH_LATEST, &version) ||
        version.checksum != PH_ABSENT)
        return false;
    if (ph_bitset_reserve(&cache->absent, index + 1))
        ph_bitset_insert(&cache->absent, index);
    return true;
}

void *ph_page_cache_modify(struct ph_page_cache *cache, uint64_t index) {
    if (!load(cache, index))
        return NULL;
    ph_bitset_insert(&cache->dirty, index);
    return ph_cached_page(cache, index);
}

bool ph_page_cache_write(struct ph_page_cache *cache, uint64_t offset, const void *bytes,
                         size_t size) {
    const void *old = ph_page_cache_read(cache, offset);
    if (old && memcmp(old, bytes, size) != 0)
        memcpy((char *)ph_page_cache_modify(cache, offset / PH_PAGE) + offset % PH_PAGE, bytes,
               size);
    return old;
}

void ph_page_cache_forget(struct ph_page_cache *cache, uint64_t index) {
    struct ph_bitset *const sets[] = {&cache->loaded, &cache->dirty, &cache->absent};
    for (size_t set = 0; set < sizeof sets / sizeof(void *); set++)
        if (ph_bitset_has(sets[set], index))
            ph_bitset_remove(sets[set], index);
}

void ph_page_cache_clear(struct ph_page_cache *cache) {
    ph_metadata_unmap(&cache->pages);
    ph_bitset_drop(&cache->loaded);
    ph_bitset_drop(&cache->dirty);
    ph_bitset_drop(&cache->absent);
}
