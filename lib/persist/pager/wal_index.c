#include "lib/persist/pager/wal_index.h"

#include "lib/persist/pager/difference.h"

#include <string.h>

/* A difference's location has its offset among the index's differences, and then its size. */
enum { SIZE_BITS = 12 };
_Static_assert(PH_MAX_DIFFERENCE < 1 << SIZE_BITS, "the size fits");

static size_t offset_of(ph_page_id location) {
    return ph_index_of(location) >> SIZE_BITS;
}

static size_t size_of(ph_page_id location) {
    return location % (1 << SIZE_BITS);
}

const struct ph_wal_index_entry *ph_wal_index_find(const struct ph_pager *pager, ph_page_id page,
                                                   uint64_t as_of) {
    const ph_link_vector *latest = &pager->wal_index.latest[ph_stream_of(page)];
    const struct ph_wal_index_entry *entry =
        ph_wal_index_entry(pager, ph_link_at(latest, ph_index_of(page)));
    while (entry && entry->transaction > as_of)
        entry = ph_wal_index_entry(pager, entry->previous);
    return entry;
}

struct ph_difference_chain ph_wal_index_chain(const struct ph_pager *pager, ph_page_id page,
                                              struct ph_page_version version) {
    struct ph_difference_chain chain = {.start = version.location};
    if (!ph_is_difference(version))
        return chain;
    const struct ph_wal_index_entry *entry = ph_wal_index_latest(pager, page);
    while (entry->version.location != version.location)
        entry = ph_wal_index_entry(pager, entry->previous);
    for (; entry && ph_is_difference(entry->version); chain.count++) {
        chain.first = entry;
        entry = ph_wal_index_entry(pager, entry->previous);
    }
    chain.start = entry ? entry->version.location : page;
    return chain;
}

void ph_wal_index_apply(const struct ph_pager *pager, struct ph_difference_chain chain,
                        void *bytes) {
    for (const struct ph_wal_index_entry *entry = chain.first; chain.count--;
         entry = ph_wal_index_entry(pager, entry->next)) {
        const ph_page_id location = entry->version.location;
        ph_difference_apply(pager->wal_index.differences.items + offset_of(location),
                            size_of(location), bytes);
    }
}

bool ph_wal_index_add(struct ph_pager *pager, ph_page_id page, uint64_t transaction,
                      struct ph_page_version version) {
    const unsigned stream = ph_stream_of(page);
    return (ph_wal_index_count(pager) < UINT32_MAX &&
            ph_vector_reserve(&pager->wal_index.latest[stream], ph_index_of(page) + 1) &&
            ph_bitset_reserve(&pager->wal_index.pages[stream], ph_index_of(page) + 1) &&
            ph_vector_push(&pager->wal_index.entries, {page, transaction, version, 0, 0})) ||
           ph_error_no_memory(&pager->error);
}

bool ph_wal_index_keep_difference(struct ph_pager *pager, const char *difference, size_t size,
                                  ph_page_id *location) {
    const size_t offset = ph_vector_count(&pager->wal_index.differences);
    *location = ph_page_in(PH_IN_DIFFERENCES, offset << SIZE_BITS | size);
    return ph_vector_append(&pager->wal_index.differences, difference, size) ||
           ph_error_no_memory(&pager->error);
}

static uint32_t *latest_link(struct ph_pager *pager, ph_page_id page) {
    return &pager->wal_index.latest[ph_stream_of(page)].items[ph_index_of(page)];
}

void ph_wal_index_end(struct ph_pager *pager, size_t first, bool accepts) {
    struct ph_wal_index *index = &pager->wal_index;
    if (!accepts) {
        ph_vector_set_count(&index->entries, first);
        ph_vector_set_count(&index->differences, index->accepted_bytes);
    }
    index->accepted_bytes = ph_vector_count(&index->differences);
    for (size_t link = first + 1; link <= ph_wal_index_count(pager); link++) {
        struct ph_wal_index_entry *entry = ph_wal_index_entry(pager, link);
        uint32_t *latest = latest_link(pager, entry->page);
        entry->previous = *latest;
        *latest = (uint32_t)link;
        const bool is_absent = entry->version.checksum == PH_ABSENT;
        struct ph_wal_index_entry *previous = ph_wal_index_entry(pager, entry->previous);
        if (previous)
            previous->next = (uint32_t)link;
        ph_bitset_insert(&index->pages[ph_stream_of(entry->page)], ph_index_of(entry->page));
        index->discards += is_absent;
        index->logged_pages += entry->version.location != entry->page &&
                               (!previous || previous->version.location == entry->page);
    }
}

static void free_all(struct ph_wal_index *index) {
    for (unsigned stream = 0; stream < PH_LOGGED_STREAMS; stream++) {
        ph_vector_free(&index->latest[stream]);
        ph_bitset_drop(&index->pages[stream]);
    }
    ph_vector_free(&index->entries);
    ph_vector_free(&index->differences);
    index->accepted_bytes = 0;
}

void ph_wal_index_drop_through(struct ph_pager *pager, uint64_t transaction) {
    struct ph_wal_index *index = &pager->wal_index;
    const size_t count = ph_wal_index_count(pager);
    index->discards = index->logged_pages = 0;
    if (!count || index->entries.items[count - 1].transaction <= transaction) {
        free_all(index);
        return;
    }
    size_t kept = 0, dropped_bytes = 0;
    PH_FOR_EACH_ITEM (entry, &index->entries) {
        const bool is_difference = ph_is_difference(entry->version);
        *latest_link(pager, entry->page) = 0;
        ph_bitset_remove(&index->pages[ph_stream_of(entry->page)], ph_index_of(entry->page));
        if (entry->transaction <= transaction) {
            dropped_bytes += is_difference ? size_of(entry->version.location) : 0;
        } else {
            entry->version.location -= is_difference ? dropped_bytes << SIZE_BITS : 0;
            index->entries.items[kept++] = *entry;
        }
    }
    ph_vector_set_count(&index->entries, kept);
    ph_vector_set_count(&index->differences, index->accepted_bytes - dropped_bytes);
    if (dropped_bytes)
        memmove(index->differences.items, index->differences.items + dropped_bytes,
                ph_vector_count(&index->differences));
    ph_wal_index_end(pager, 0, true);
}
