#include "lib/persist/damage.h"

#include "lib/persist/checksum.h"
#include "lib/persist/log.h"
#include "lib/persist/stream.h"
#include "lib/persist/tables.h"

#include <string.h>

/* A version that is in the log was checked as it was laid over the mapping, or came from memory. */
static bool is_at_home(ph_page page, struct ph_version version) {
    return version.sum != PH_ABSENT && version.place == page;
}

bool ph_put_checked(struct ph_persistent *heap, size_t index, const void *bytes) {
    struct ph_store *store = &heap->store;
    const ph_page page = ph_page_in(PH_STREAM_DATA, index);
    if (!bytes || ph_bits_has(&heap->checked, index))
        return ph_log_put(store, page, bytes);
    struct ph_version old;
    if (!ph_store_locate(store, page, PH_LATEST, &old))
        return false;
    if (is_at_home(page, old)) {
        if (!ph_area_reserve(&store->scratch, PH_PAGE))
            return ph_store_lacks_memory(store);
        void *home = store->scratch.data;
        if (!ph_stream_read(store, page, 1, home))
            return false;
        /* This may be the file's own page and no copy, so it is not yet among the checked. */
        if (memcmp(home, bytes, PH_PAGE) == 0)
            return true;
        /* Bytes that have the old checksum only repair the page. */
        if (!ph_store_check(store, page, old.sum, home) && ph_page_sum(bytes, page) != old.sum)
            return ph_tables_fail(heap);
    }
    ph_bits_add(&heap->checked, index, index + 1);
    return ph_log_put(store, page, bytes);
}

static bool check_home(struct ph_persistent *heap, size_t index, uint64_t as_of) {
    struct ph_store *store = &heap->store;
    const ph_page page = ph_page_in(PH_STREAM_DATA, index);
    struct ph_version version;
    if (ph_bits_has(&heap->checked, index))
        return true;
    if (!ph_area_reserve(&store->scratch, PH_PAGE))
        return ph_store_lacks_memory(store);
    return ph_store_locate(store, page, as_of, &version) &&
           (!is_at_home(page, version) ||
            ph_store_fetch(store, page, version, store->scratch.data));
}

bool ph_check_homes(struct ph_persistent *heap, uint64_t as_of) {
    for (size_t index = 0; index < (size_t)heap->image.file_end * PH_UNIT_PAGES; index++)
        if (!check_home(heap, index, as_of))
            return ph_tables_fail(heap);
    return true;
}

_Static_assert((int)PH_SOURCE_PAGES == (int)PH_UNIT_PAGES, "a source is one of the file's pages");

static bool check_sources_in(struct ph_persistent *heap, size_t slot) {
    const uint64_t pages = atomic_exchange(&ph_record(heap->space, slot)->source_pages, 0);
    PH_FOR_EACH_BIT (bit, pages)
        if (!check_home(heap, slot * PH_UNIT_PAGES + bit, PH_LATEST))
            return false;
    return true;
}

bool ph_check_sources(struct ph_persistent *heap) {
    for (size_t first = 0; first < heap->image.file_end; first += PH_LEDGER_SLOTS) {
        atomic_bool *has_sources = &ph_ledger(heap->space, first)->records->ledger_has_sources;
        if (!atomic_load(has_sources))
            continue;
        atomic_store(has_sources, false);
        for (size_t slot = first; slot < first + PH_LEDGER_SLOTS; slot++)
            if (!check_sources_in(heap, slot))
                return ph_tables_fail(heap);
    }
    return true;
}
