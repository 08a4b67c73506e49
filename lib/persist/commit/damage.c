#include "lib/persist/commit/damage.h"

#include "lib/persist/pager/wal.h"
#include "lib/persist/pager/wal_index.h"

bool ph_put_checked(struct ph_persistent *heap, size_t index, const void *bytes) {
    struct ph_pager *pager = &heap->pager;
    const ph_page_id page = ph_page_in(PH_STREAM_DATA, index);
    if (!bytes || ph_bitset_has(&heap->base_verified, index))
        return ph_wal_put(pager, page, bytes);
    const size_t entries = ph_wal_index_count(pager);
    if (!ph_wal_put_derived(pager, page, bytes))
        return pager->error.code == EBADMSG && ph_persistent_poison(heap);
    /* An unchanged page may be no private copy at all, so it does not become `base_verified`. */
    if (ph_wal_index_count(pager) != entries)
        ph_bitset_insert(&heap->base_verified, index);
    return true;
}

/* A whole page in the WAL needs no check: it was checked at opening, or it came from memory. */
static bool check_base(struct ph_persistent *heap, size_t index, uint64_t as_of) {
    struct ph_pager *pager = &heap->pager;
    const ph_page_id page = ph_page_in(PH_STREAM_DATA, index);
    struct ph_page_version version;
    if (ph_bitset_has(&heap->base_verified, index))
        return true;
    return ph_pager_locate(pager, page, as_of, &version) &&
           (version.checksum == PH_ABSENT ||
            ph_wal_index_chain(pager, page, version).start != page ||
            ph_pager_read_version(pager, page, version, pager->scratch.data));
}

bool ph_check_base_pages(struct ph_persistent *heap, uint64_t as_of) {
    for (size_t index = 0; index < (size_t)heap->backing.file_end * PH_UNIT_PAGES; index++)
        if (!check_base(heap, index, as_of))
            return ph_persistent_poison(heap);
    return true;
}

_Static_assert(PH_UNIT_PAGES <= 16, "source_pages has a bit for each page of a slice");

void ph_note_source_pages(const struct ph_space *space, const void *block, size_t size) {
    const size_t from = (uintptr_t)block - ph_base(space);
    const size_t to = ph_min(from + size, ph_slice_bytes(space->backing->file_end));
    for (size_t page = from / PH_PAGE; page * PH_PAGE < to; page++) {
        const size_t slice = page / PH_UNIT_PAGES;
        const uint16_t bit = (uint16_t)ph_bit(page % PH_UNIT_PAGES);
        struct ph_run_info *info = ph_run_info(space, slice);
        struct ph_run_info *first = ph_metadata_block(space, slice)->runs;
        /* Loading first keeps the line shared between threads. */
        if (!(atomic_load(&info->source_pages) & bit))
            atomic_fetch_or(&info->source_pages, bit);
        if (!atomic_load(&first->any_has_sources))
            atomic_store(&first->any_has_sources, true);
    }
}

bool ph_verify_copy_sources(struct ph_persistent *heap) {
    for (size_t first = 0; first < heap->backing.file_end; first += PH_METADATA_SLICES) {
        atomic_bool *has_sources = &ph_metadata_block(heap->space, first)->runs->any_has_sources;
        if (!atomic_load(has_sources))
            continue;
        atomic_store(has_sources, false);
        for (size_t slice = first; slice < first + PH_METADATA_SLICES; slice++) {
            const uint64_t pages =
                atomic_exchange(&ph_run_info(heap->space, slice)->source_pages, 0);
            PH_FOR_EACH_BIT (bit, pages)
                if (!check_base(heap, slice * PH_UNIT_PAGES + bit, PH_LATEST))
                    return ph_persistent_poison(heap);
        }
    }
    return true;
}
