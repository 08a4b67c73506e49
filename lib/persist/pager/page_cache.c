#include "lib/persist/pager/page_cache.h"

#include "lib/persist/pager/checksum.h"
#include "lib/persist/pager/stream.h"
#include "lib/persist/pager/wal_index.h"

#include <string.h>

/* A page of checksums has none elsewhere, unless it is in the log. */
static bool read_sums(struct ph_pager *pager, ph_page_id page, void *bytes) {
    const struct ph_wal_index_entry *logged = ph_wal_index_latest(pager, page);
    if (logged)
        return ph_pager_read_version(pager, page, ph_wal_entry_version(logged), bytes);
    if (ph_index_of(page) >=
        pager->header.checksum_pages[ph_stream_of(page) - PH_STREAM_CHECKSUMS]) {
        memset(bytes, 0, PH_PAGE);
        return true;
    }
    return ph_stream_read(pager, page, 1, bytes) &&
           (ph_embedded_checksum_matches(bytes, page ^ pager->header.identity) ||
            PH_DAMAGED(pager, "a page of checksums fails its own"));
}

static bool load(struct ph_pager *pager, struct ph_page_cache *sheets, uint64_t index) {
    if (ph_bitset_has(&sheets->loaded, index))
        return true;
    if (!ph_metadata_reserve(&sheets->pages, (index + 1) * PH_PAGE) ||
        !ph_bitset_reserve(&sheets->loaded, index + 1) ||
        !ph_bitset_reserve(&sheets->changed, index + 1))
        return ph_pager_fail_no_memory(pager);
    const ph_page_id page = ph_page_in(sheets->stream, index);
    const uint64_t as_of = sheets->stream == PH_STREAM_CATALOG ? PH_LATEST : pager->session.as_of;
    if (sheets->stream < PH_CONTENT_STREAMS
            ? !ph_pager_read(pager, page, as_of, ph_cached_page(sheets, index))
            : !read_sums(pager, page, ph_cached_page(sheets, index)))
        return false;
    ph_bitset_add(&sheets->loaded, index, index + 1);
    return true;
}

const void *ph_page_cache_read(struct ph_pager *pager, struct ph_page_cache *sheets,
                               uint64_t offset) {
    return load(pager, sheets, offset / PH_PAGE) ? (char *)sheets->pages.data + offset : NULL;
}

void *ph_page_cache_modify(struct ph_pager *pager, struct ph_page_cache *sheets, uint64_t index) {
    if (!load(pager, sheets, index))
        return NULL;
    ph_bitset_add(&sheets->changed, index, index + 1);
    return ph_cached_page(sheets, index);
}

bool ph_page_cache_write(struct ph_pager *pager, struct ph_page_cache *sheets, uint64_t offset,
                         const void *bytes, size_t size) {
    const void *old = ph_page_cache_read(pager, sheets, offset);
    if (old && memcmp(old, bytes, size) != 0)
        memcpy((char *)ph_page_cache_modify(pager, sheets, offset / PH_PAGE) + offset % PH_PAGE,
               bytes, size);
    return old;
}

void ph_page_cache_clear(struct ph_page_cache *sheets) {
    ph_metadata_unmap(&sheets->pages);
    ph_bitset_drop(&sheets->loaded);
    ph_bitset_drop(&sheets->changed);
    ph_bitset_drop(&sheets->absent);
}
