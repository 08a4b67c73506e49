#include "lib/persist/pager/checkpoint.h"

#include "lib/persist/pager/checksum.h"
#include "lib/persist/pager/double_write.h"
#include "lib/persist/pager/history.h"
#include "lib/persist/pager/readers.h"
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
        page->checksums[index % PH_CHECKSUMS_PER_PAGE] = entry->version.checksum;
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

static bool disk_is_full(const struct ph_pager *pager) {
    return !pager->session.failure_code &&
           (pager->error.code == ENOSPC || pager->error.code == EDQUOT);
}

/* Runs step 1. A failure discards the changes in memory. */
static bool log_metadata(struct ph_pager *pager, bool has_readers) {
    const bool all_put = ph_wal_begin(pager) && ph_history_load(pager) &&
                         ph_history_update(pager, has_readers) &&
                         ph_wal_put_dirty(pager, &pager->catalog) && put_all_checksums(pager);
    const bool done = ph_wal_end(pager, all_put, 0);
    ph_bitset_clear(&pager->catalog.dirty);
    for (unsigned stream = 0; stream < PH_CONTENT_STREAMS; stream++)
        ph_bitset_clear(&pager->checksums[stream].dirty);
    if (done)
        return true;
    ph_pager_clear_caches(pager);
    if (disk_is_full(pager))
        free_new_history(pager);
    return false;
}

/* Runs step 2. */
static PH_NOINLINE bool write_sealing_header(struct ph_pager *pager) {
    struct ph_session *session = &pager->session;
    struct ph_file_header header = pager->header;
    header.sealed = (struct ph_sealed_wal){header.epoch, session->wal_end, session->state};
    header.epoch = ph_unique_number();
    header.uses_second_wal = !header.uses_second_wal;
    header.phase++;
    if (!ph_header_write(pager, &header))
        return false;
    session->phase++;
    session->wal_end = 0;
    return true;
}

static bool seal(struct ph_pager *pager) {
    if (!ph_readers_have_moved_on(pager))
        return false;
    /* A reader that comes later reads the whole WAL, and so knows which snapshots are gone. */
    if (!log_metadata(pager, ph_readers_may_exist(pager)))
        return false;
    ph_checkpoint_trim_excess(pager);
    /* On a full disk the other WAL has no room, so the checkpoint must be able to end. */
    return (!pager->wal_index.accepted_bytes ||
            ph_pager_preallocate(pager, ph_open_wal(&pager->header),
                                 pager->session.wal_end + PH_MIN_DOUBLE_WRITE_PAGES)) &&
           write_sealing_header(pager);
}

/* Returns a page's last entry in the sealed WAL, or NULL. */
static const struct ph_wal_index_entry *sealed_entry(const struct ph_pager *pager,
                                                     ph_page_id page) {
    return ph_wal_index_find(pager, page, pager->header.sealed.state.transaction);
}

/* Frees the disk blocks of base pages that have become absent. */
static void punch_discarded(struct ph_pager *pager, unsigned stream) {
    uint64_t from = 0, to = 0;
    PH_FOR_EACH_MEMBER (index, &pager->wal_index.pages[stream]) {
        const struct ph_wal_index_entry *entry = sealed_entry(pager, ph_page_in(stream, index));
        if (!entry || entry->version.checksum != PH_ABSENT)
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

static bool copy_page(struct ph_double_write *twice, ph_page_id page) {
    struct ph_pager *pager = twice->pager;
    const struct ph_wal_index_entry *entry = sealed_entry(pager, page);
    /* An absent page, and one that went straight to its base page, have that as their location. */
    if (!entry || entry->version.location == page)
        return true;
    if (ph_wal_index_chain(pager, page, entry->version).start == page)
        return ph_double_write_add(twice, page, entry->version);
    void *copy = ph_batch_reserve(pager, page);
    if (!copy || !ph_pager_read_version(pager, page, entry->version, copy))
        return false;
    ph_batch_add(pager);
    return true;
}

static bool copy_in_batches(struct ph_pager *pager, size_t limit) {
    struct ph_double_write twice;
    pager->batch.count = 0;
    if (!ph_double_write_begin(&twice, pager, limit))
        return false;
    for (unsigned stream = 0; stream < PH_LOGGED_STREAMS; stream++)
        PH_FOR_EACH_MEMBER (index, &pager->wal_index.pages[stream])
            if (!copy_page(&twice, ph_page_in(stream, index)))
                return false;
    return ph_double_write_end(&twice);
}

/* Runs step 3. Punching comes first, since the copies may need the room. */
static bool copy_to_base(struct ph_pager *pager) {
    for (unsigned stream = 0; stream < PH_LOGGED_STREAMS; stream++)
        punch_discarded(pager, stream);
    /* Smaller batches take more syncs, and less room. */
    for (size_t limit = PH_DOUBLE_WRITE_PAGES; !copy_in_batches(pager, limit);
         limit = ph_max(limit / 16, 1))
        if (limit == 1 || !disk_is_full(pager))
            return false;
    return true;
}

/* Runs step 4. With no reader, an empty WAL moves back to the disk blocks of the sealed one. */
static PH_NOINLINE bool drop_sealed(struct ph_pager *pager) {
    struct ph_session *session = &pager->session;
    struct ph_file_header header = pager->header;
    for (unsigned stream = 0; stream < PH_CONTENT_STREAMS; stream++)
        PH_FOR_EACH_MEMBER (index, &pager->wal_index.pages[PH_STREAM_CHECKSUMS + stream])
            header.checksum_pages[stream] = ph_max(header.checksum_pages[stream], index + 1);
    header.state = header.sealed.state;
    header.sealed = (struct ph_sealed_wal){0};
    header.phase++;
    const bool moves_back = !session->wal_end && ph_readers_exclude(pager);
    if (moves_back) {
        header.uses_second_wal = !header.uses_second_wal;
        header.epoch = ph_unique_number();
    }
    const bool is_written = ph_header_write(pager, &header);
    if (moves_back)
        ph_readers_admit(pager);
    if (!is_written)
        return false;
    ph_wal_index_drop_through(pager, header.state.transaction);
    session->phase++;
    session->checkpoints++;
    ph_persist_totals.checkpoints++;
    return true;
}

/*
 * Runs steps 3 and 4. A writer that was killed may not have synced the header that sealed the WAL.
 */
static bool finish(struct ph_pager *pager) {
    if (!ph_readers_have_moved_on(pager) || !ph_wal_prepare_to_write(pager))
        return false;
    /* The versions that were dropped beside readers are now unused for all of them. */
    if (ph_history_load(pager))
        ph_history_punch(pager);
    return copy_to_base(pager) && drop_sealed(pager);
}

/* Recovery stops at a damaged transaction, so any commit after it would be lost. */
static bool stop_if_damaged(struct ph_pager *pager, bool is_done) {
    if (!is_done && pager->error.code == EBADMSG)
        pager->session.failure_code = EBADMSG;
    return is_done;
}

bool ph_checkpoint(struct ph_pager *pager) {
    return stop_if_damaged(pager, (!ph_is_sealed(&pager->header) || finish(pager)) &&
                                      (!pager->session.wal_end || (seal(pager) && finish(pager))));
}

static bool is_due(struct ph_pager *pager) {
    struct ph_wal_usage usage = {
        .heap_bytes = pager->session.state.slices * PH_UNIT,
        .wal_bytes = pager->session.wal_end * PH_PAGE,
        .index_bytes = ph_wal_index_bytes(pager),
        .freed_bytes = pager->wal_index.discards * PH_PAGE,
        .logged_bytes = pager->wal_index.logged_pages * PH_PAGE,
    };
    /* Asking after readers costs system calls, so it comes last. */
    return ph_checkpoint_is_due(usage, false) ||
           (ph_checkpoint_is_due(usage, true) && ph_readers_may_exist(pager));
}

bool ph_checkpoint_is_wanted(struct ph_pager *pager) {
    return ph_is_sealed(&pager->header) || is_due(pager);
}

bool ph_checkpoint_if_due(struct ph_pager *pager) {
    const uint64_t before = pager->session.checkpoints;
    if ((!ph_is_sealed(&pager->header) || stop_if_damaged(pager, finish(pager))) && is_due(pager))
        ph_checkpoint(pager);
    if (pager->session.checkpoints == before)
        return false;
    ph_checkpoint_trim_excess(pager);
    return true;
}

static void trim(struct ph_pager *pager, unsigned stream, uint64_t keep) {
    uint64_t *allocated = &pager->session.wal_allocated[stream == PH_STREAM_SECOND_WAL];
    ph_stream_punch(pager, ph_page_in(stream, keep), UINT64_MAX);
    *allocated = ph_min(*allocated, keep);
}

/* Without readers one WAL is enough. */
void ph_checkpoint_trim_wal(struct ph_pager *pager, uint64_t keep) {
    const struct ph_session *session = &pager->session;
    /* A writer that was killed may not have synced the header that emptied a WAL. */
    if (!session->header_is_durable || session->failure_code || ph_is_sealed(&pager->header))
        return;
    if (!session->wal_end)
        trim(pager, ph_open_wal(&pager->header), keep);
    if (ph_readers_have_moved_on(pager))
        trim(pager, ph_other_wal(&pager->header), ph_readers_may_exist(pager) ? keep : 0);
}

void ph_checkpoint_trim_excess(struct ph_pager *pager) {
    const size_t limit =
        ph_wal_limit(pager->session.state.slices * PH_UNIT, ph_readers_may_exist(pager));
    ph_checkpoint_trim_wal(pager, limit / PH_PAGE + PH_DOUBLE_WRITE_PAGES);
}

bool ph_checkpoint_and_shrink(struct ph_pager *pager) {
    if (!ph_checkpoint(pager))
        return false;
    ph_checkpoint_trim_wal(pager, 0);
    /* A snapshot is most often dropped to make room, and so dropping one must need none. */
    if (pager->session.header_is_durable && ph_snapshots_load(pager) && ph_snapshot_count(pager))
        ph_pager_preallocate(pager, ph_open_wal(&pager->header), WAL_PAGES_TO_DROP);
    return true;
}
