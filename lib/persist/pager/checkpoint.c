#include "lib/persist/pager/checkpoint.h"

#include "lib/persist/pager/checksum.h"
#include "lib/persist/pager/header.h"
#include "lib/persist/pager/history.h"
#include "lib/persist/pager/stream.h"
#include "lib/persist/pager/wal.h"
#include "policies/persist/checkpoints.h"

/* Dropping a snapshot may log the whole list of snapshots, and a page of zeroes ends the WAL. */
enum { WAL_PAGES_TO_DROP = 1 + PH_CATALOG_HISTORY_PAGE + 1 };

/* Puts a stream's dirty checksums. They have no gaps, so a page that reads as zero is damaged. */
static bool put_checksums(struct ph_pager *pager, unsigned stream) {
    struct ph_page_cache *checksums = &pager->checksums[stream];
    uint64_t end = pager->header.checksum_pages[stream];
    PH_FOR_EACH_MEMBER (index, &checksums->dirty)
        for (; end <= index; end++)
            if (!ph_page_cache_modify(checksums, end))
                return false;
    PH_FOR_EACH_MEMBER (index, &checksums->dirty)
        ph_embed_checksum(ph_cached_page(checksums, index),
                          ph_page_in(checksums->stream, index) ^ pager->header.identity);
    return ph_wal_put_dirty(pager, checksums);
}

/* Puts the checksums of all pages in the WAL, including those of this transaction. */
static bool put_all_checksums(struct ph_pager *pager) {
    PH_FOR_EACH_ITEM (entry, &pager->wal_index.entries) {
        if (ph_stream_of(entry->page) >= PH_CONTENT_STREAMS)
            continue;
        const uint64_t index = ph_index_of(entry->page);
        struct ph_checksum_page *page = ph_page_cache_modify(
            &pager->checksums[ph_stream_of(entry->page)], index / PH_CHECKSUMS_PER_PAGE);
        if (!page)
            return false;
        page->checksums[index % PH_CHECKSUMS_PER_PAGE] = entry->checksum;
    }
    for (unsigned stream = 0; stream < PH_CONTENT_STREAMS; stream++)
        if (!put_checksums(pager, stream))
            return false;
    return true;
}

/*
 * Frees what a failed transaction wrote to the history, which would keep the disk full. Beginning
 * another transaction first ensures that recovery cannot accept the failed one.
 */
static void free_new_history(struct ph_pager *pager) {
    if (ph_wal_begin(pager) && ph_history_load(pager))
        ph_history_punch(pager);
    ph_wal_end(pager, false, 0);
}

/* Runs step 1. A failure discards the changes in memory. */
static bool log_metadata(struct ph_pager *pager) {
    const bool all_put = ph_wal_begin(pager) && ph_history_load(pager) &&
                         ph_history_update(pager) && ph_wal_put_dirty(pager, &pager->catalog) &&
                         put_all_checksums(pager);
    const bool done = ph_wal_end(pager, all_put, 0);
    ph_bitset_clear(&pager->catalog.dirty);
    for (unsigned stream = 0; stream < PH_CONTENT_STREAMS; stream++)
        ph_bitset_clear(&pager->checksums[stream].dirty);
    if (done)
        return true;
    ph_pager_clear_caches(pager);
    if (!pager->session.failure_code &&
        (pager->error.code == ENOSPC || pager->error.code == EDQUOT))
        free_new_history(pager);
    return false;
}

/* Frees the disk blocks of base pages that have become absent. */
static void punch_discarded(struct ph_pager *pager, unsigned stream) {
    uint64_t from = 0, to = 0;
    PH_FOR_EACH_MEMBER (index, &pager->wal_index.pages[stream]) {
        if (ph_wal_index_latest(pager, ph_page_in(stream, index))->checksum != PH_ABSENT)
            continue;
        if (stream == PH_STREAM_DATA && index < pager->session.unpunchable_below) {
            pager->session.unpunched_pages++;
            continue;
        }
        if (index != to) {
            ph_stream_punch(pager, ph_page_in(stream, from), to - from);
            from = index;
        }
        to = index + 1;
    }
    ph_stream_punch(pager, ph_page_in(stream, from), to - from);
}

static bool copy_to_base(struct ph_pager *pager, unsigned stream, struct ph_file_header *header) {
    punch_discarded(pager, stream); /* first, since the copies may need the room */
    PH_FOR_EACH_MEMBER (index, &pager->wal_index.pages[stream]) {
        const ph_page_id page = ph_page_in(stream, index);
        const struct ph_wal_index_entry *entry = ph_wal_index_latest(pager, page);
        if (!entry->wal_position)
            continue; /* the page is absent, or went straight to its base page */
        void *copy = ph_batch_reserve(pager, page);
        if (!copy || !ph_pager_read_version(pager, page, ph_wal_entry_version(entry), copy))
            return false;
        ph_batch_add(pager);
        if (stream >= PH_STREAM_CHECKSUMS)
            header->checksum_pages[stream - PH_STREAM_CHECKSUMS] =
                ph_max(header->checksum_pages[stream - PH_STREAM_CHECKSUMS], index + 1);
    }
    return ph_batch_flush(pager);
}

/* Runs steps 2 and 3. */
static PH_NOINLINE bool empty_wal(struct ph_pager *pager) {
    struct ph_file_header header = pager->header;
    for (unsigned stream = 0; stream < PH_LOGGED_STREAMS; stream++)
        if (!copy_to_base(pager, stream, &header))
            return false;
    header.epoch = ph_unique_number();
    header.state = pager->session.state;
    if (!ph_header_write(pager, &header))
        return false;
    ph_wal_reset(pager);
    pager->session.checkpoints++;
    ph_persist_totals.checkpoints++;
    return true;
}

bool ph_checkpoint(struct ph_pager *pager) {
    if (!pager->session.wal_end)
        return true;
    const int code = ph_file_try_brief_lock(&pager->file);
    if (code == EAGAIN)
        return PH_FAIL(&pager->error, code, "a reader or a forked child is using the file");
    if (code)
        return ph_pager_fail_lock(pager, code);
    const bool done = log_metadata(pager) && empty_wal(pager);
    ph_file_release_brief_lock(&pager->file);
    /* Recovery stops at a damaged transaction, so any commit after it would be lost. */
    if (!done && pager->error.code == EBADMSG)
        pager->session.failure_code = EBADMSG;
    return done;
}

bool ph_checkpoint_is_wanted(const struct ph_pager *pager) {
    return ph_checkpoint_is_due((struct ph_wal_usage){
        .heap_bytes = pager->session.state.slices * PH_UNIT,
        .wal_bytes = pager->session.wal_end * PH_PAGE,
        .index_bytes = ph_wal_index_count(pager) * sizeof(struct ph_wal_index_entry),
        .freed_bytes = pager->wal_index.discards * PH_PAGE,
    });
}

void ph_checkpoint_trim_wal(struct ph_pager *pager, uint64_t keep) {
    const struct ph_session *session = &pager->session;
    /* A writer that was killed may not have synced the header that emptied the WAL. */
    if (session->wal_end || !session->header_is_durable || (keep && session->wal_allocated <= keep))
        return;
    ph_stream_punch(pager, ph_page_in(PH_STREAM_WAL, keep), UINT64_MAX);
    pager->session.wal_allocated = keep;
}

bool ph_checkpoint_and_shrink(struct ph_pager *pager) {
    if (!ph_checkpoint(pager))
        return false;
    ph_checkpoint_trim_wal(pager, 0);
    /* A snapshot is most often dropped to make room, and so dropping one must need none. */
    if (pager->session.header_is_durable && ph_snapshots_load(pager) && ph_snapshot_count(pager))
        ph_pager_preallocate(pager, PH_STREAM_WAL, WAL_PAGES_TO_DROP);
    return true;
}
