#include "lib/persist/sheets.h"

#include "lib/persist/checksum.h"
#include "lib/persist/journal.h"
#include "lib/persist/stream.h"

#include <string.h>

/* A page of checksums has none elsewhere, unless it is in the log. */
static bool read_sums(struct ph_store *store, ph_page page, void *bytes) {
    const struct ph_logged *logged = ph_journal_latest(store, page);
    if (logged)
        return ph_store_fetch(store, page, ph_logged_version(logged), bytes);
    if (ph_index_of(page) >= store->header.sum_pages[ph_stream_of(page) - PH_STREAM_SUMS]) {
        memset(bytes, 0, PH_PAGE);
        return true;
    }
    return ph_stream_read(store, page, 1, bytes) &&
           (ph_is_sealed(bytes, page ^ store->header.identity) ||
            PH_DAMAGED(store, "a page of checksums fails its own"));
}

static bool load(struct ph_store *store, struct ph_sheets *sheets, uint64_t index) {
    if (ph_bits_has(&sheets->loaded, index))
        return true;
    if (!ph_area_reserve(&sheets->pages, (index + 1) * PH_PAGE) ||
        !ph_bits_reserve(&sheets->loaded, index + 1) ||
        !ph_bits_reserve(&sheets->changed, index + 1))
        return ph_store_lacks_memory(store);
    const ph_page page = ph_page_in(sheets->stream, index);
    const uint64_t as_of = sheets->stream == PH_STREAM_CATALOG ? PH_LATEST : store->session.as_of;
    if (sheets->stream < PH_PARTS ? !ph_store_read(store, page, as_of, ph_sheet(sheets, index))
                                  : !read_sums(store, page, ph_sheet(sheets, index)))
        return false;
    ph_bits_add(&sheets->loaded, index, index + 1);
    return true;
}

const void *ph_sheets_view(struct ph_store *store, struct ph_sheets *sheets, uint64_t offset) {
    return load(store, sheets, offset / PH_PAGE) ? (char *)sheets->pages.data + offset : NULL;
}

void *ph_sheets_edit(struct ph_store *store, struct ph_sheets *sheets, uint64_t index) {
    if (!load(store, sheets, index))
        return NULL;
    ph_bits_add(&sheets->changed, index, index + 1);
    return ph_sheet(sheets, index);
}

bool ph_sheets_set(struct ph_store *store, struct ph_sheets *sheets, uint64_t offset,
                   const void *bytes, size_t size) {
    const void *old = ph_sheets_view(store, sheets, offset);
    if (old && memcmp(old, bytes, size) != 0)
        memcpy((char *)ph_sheets_edit(store, sheets, offset / PH_PAGE) + offset % PH_PAGE, bytes,
               size);
    return old;
}

void ph_sheets_forget(struct ph_sheets *sheets) {
    ph_area_drop(&sheets->pages);
    ph_bits_drop(&sheets->loaded);
    ph_bits_drop(&sheets->changed);
    ph_bits_drop(&sheets->absent);
}
