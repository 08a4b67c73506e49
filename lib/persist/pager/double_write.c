#include "lib/persist/pager/double_write.h"

#include "lib/persist/pager/checksum.h"
#include "lib/persist/pager/header.h"
#include "lib/persist/pager/stream.h"

#include <string.h>

static ph_page_id place_of(const struct ph_pager *pager, size_t number) {
    return ph_page_in(ph_other_wal(&pager->header),
                      pager->header.sealed.end + number * (1 + PH_WAL_RECORD_ENTRIES));
}

/* Reads a record's first page. Its count is 0 unless it is one of this checkpoint's. */
static bool read_first_page(struct ph_pager *pager, size_t number, struct ph_wal_record *record) {
    const ph_page_id place = place_of(pager, number);
    const uint64_t room =
        ph_excess(ph_stream_capacity(&pager->header, ph_stream_of(place)), ph_index_of(place));
    if (room && !ph_stream_read(pager, place, 1, record))
        return false;
    if (!room || record->epoch != ~pager->header.sealed.epoch ||
        !ph_embedded_checksum_matches(record, ph_index_of(place)) ||
        record->count > ph_min(PH_WAL_RECORD_ENTRIES, room - 1))
        record->count = 0;
    return true;
}

bool ph_double_write_find(struct ph_pager *pager, ph_page_id page, void *bytes, bool *found) {
    struct ph_wal_record record;
    *found = false;
    for (size_t number = 0; ph_is_sealed(&pager->header) && number < PH_DOUBLE_WRITE_RECORDS;
         number++) {
        if (!read_first_page(pager, number, &record))
            return false;
        for (size_t index = 0; index < record.count; index++) {
            if (record.entries[index].page != page)
                continue;
            if (!ph_stream_read(pager, place_of(pager, number) + 1 + index, 1, bytes))
                return false;
            if ((*found = ph_page_checksum(bytes, page) == record.entries[index].checksum))
                return true;
        }
    }
    return true;
}

/* Copies a record's intact pages to their base pages, and counts them. */
static bool copy_record(struct ph_pager *pager, size_t number, size_t *copied) {
    struct ph_wal_record *record = pager->record.data;
    if (!read_first_page(pager, number, record) ||
        (record->count &&
         !ph_stream_read(pager, place_of(pager, number) + 1, record->count, record + 1)))
        return false;
    for (size_t index = 0; index < record->count; index++) {
        const struct ph_wal_entry entry = record->entries[index];
        if (ph_stream_of(entry.page) >= PH_CONTENT_STREAMS)
            continue;
        void *copy = ph_batch_reserve(pager, entry.page);
        if (!copy)
            return false;
        if (ph_page_copy_and_checksum(copy, record + 1 + index, entry.page) == entry.checksum) {
            ph_batch_add(pager);
            ++*copied;
        }
    }
    return true;
}

static bool copy_batch(struct ph_double_write *writer, size_t *copied) {
    struct ph_pager *pager = writer->pager;
    if (writer->records && !ph_pager_sync(pager, "the double-write area"))
        return false;
    for (size_t number = 0; number < writer->records; number++)
        if (!copy_record(pager, number, copied))
            return false;
    writer->area_is_needed |= writer->records;
    writer->records = 0;
    memset(pager->record.data, 0, PH_PAGE);
    return ph_batch_flush(pager);
}

bool ph_double_write_begin(struct ph_double_write *writer, struct ph_pager *pager, size_t limit) {
    struct ph_wal_record *record = pager->record.data;
    *writer = (struct ph_double_write){.pager = pager, .limit = limit};
    for (size_t number = 0; number < PH_DOUBLE_WRITE_RECORDS; number++) {
        if (!read_first_page(pager, number, record))
            return false;
        writer->records = record->count ? number + 1 : writer->records;
    }
    return copy_batch(writer, &(size_t){0});
}

static bool write_record(struct ph_double_write *writer) {
    struct ph_pager *pager = writer->pager;
    struct ph_wal_record *record = pager->record.data;
    const ph_page_id place = place_of(pager, writer->records++);
    const size_t pages = 1 + record->count;
    record->epoch = ~pager->header.sealed.epoch;
    ph_embed_checksum(record, ph_index_of(place));
    if ((writer->area_is_needed && !ph_pager_sync(pager, "pages that were written twice")) ||
        !ph_pager_grow_durably(pager, ph_stream_of(place), ph_index_of(place) + pages) ||
        !ph_stream_write(pager, place, pages, record))
        return false;
    writer->area_is_needed = false;
    writer->pages += record->count;
    memset(record, 0, PH_PAGE);
    return true;
}

bool ph_double_write_end(struct ph_double_write *writer) {
    const struct ph_wal_record *record = writer->pager->record.data;
    size_t copied = 0;
    if ((record->count && !write_record(writer)) || !copy_batch(writer, &copied))
        return false;
    const bool is_whole = copied == writer->pages;
    writer->pages = 0;
    return is_whole || ph_pager_fail(writer->pager, EIO, "read back what was written");
}

/* A damaged page is written as it is. Its checksum among the file's will go on showing that. */
bool ph_double_write_add(struct ph_double_write *writer, ph_page_id page,
                         struct ph_page_version version) {
    struct ph_pager *pager = writer->pager;
    struct ph_wal_record *record = pager->record.data;
    void *bytes = record + 1 + record->count;
    struct ph_rebuilt rebuilt;
    if (!ph_pager_rebuild(pager, page, version, bytes, &rebuilt))
        return false;
    record->entries[record->count++] = (struct ph_wal_entry){
        page, rebuilt.is_intact ? version.checksum : ph_page_checksum(bytes, page)};
    if (!rebuilt.is_intact && ph_stream_of(page) == PH_STREAM_DATA) {
        if (!ph_bitset_reserve(&pager->damaged_data, page + 1))
            return ph_error_no_memory(&pager->error);
        ph_bitset_insert(&pager->damaged_data, page);
    }
    if (writer->pages + record->count == writer->limit)
        return ph_double_write_end(writer);
    if (record->count < PH_WAL_RECORD_ENTRIES && record->count != pager->double_write_entries)
        return true;
    return writer->records + 1 < PH_DOUBLE_WRITE_RECORDS ? write_record(writer)
                                                         : ph_double_write_end(writer);
}
