#include "lib/persist/pager/checkpoint.h"

#include "lib/persist/pager/checksum.h"
#include "lib/persist/pager/header.h"
#include "lib/persist/pager/history.h"
#include "lib/persist/pager/stream.h"
#include "lib/persist/pager/wal.h"
#include "policies/arithmetic.h"

/* A record of the whole list of snapshots, and the blank page that ends the log. */
enum { LOG_PAGES_TO_DROP = 1 + PH_CATALOG_HISTORY_PAGE + 1 };

static bool set_sum(struct ph_pager *pager, ph_page_id page, uint64_t checksum) {
    const uint64_t index = ph_index_of(page);
    struct ph_checksum_page *checksums = ph_page_cache_modify(
        pager, &pager->checksums[ph_stream_of(page)], index / PH_CHECKSUMS_PER_PAGE);
    if (checksums)
        checksums->checksums[index % PH_CHECKSUMS_PER_PAGE] = checksum;
    return checksums;
}

/* They are written without gaps, so that one which reads as zero is known to be damaged. */
static bool put_sums(struct ph_pager *pager, unsigned part) {
    struct ph_page_cache *checksums = &pager->checksums[part];
    uint64_t end = pager->header.checksum_pages[part];
    PH_FOR_EACH_MEMBER (index, &checksums->changed)
        for (; end <= index; end++)
            if (!ph_page_cache_modify(pager, checksums, end))
                return false;
    PH_FOR_EACH_MEMBER (index, &checksums->changed)
        ph_embed_checksum(ph_cached_page(checksums, index),
                          ph_page_in(checksums->stream, index) ^ pager->header.identity);
    return ph_wal_put_dirty(pager, checksums);
}

/* The sums of the pages in the log, those of this very transaction included. */
static bool put_all_sums(struct ph_pager *pager) {
    for (size_t link = 1; link <= ph_wal_index_count(pager); link++) {
        const struct ph_wal_index_entry *logged = ph_wal_index_entry(pager, link);
        if (ph_stream_of(logged->page) < PH_CONTENT_STREAMS &&
            !set_sum(pager, logged->page, logged->checksum))
            return false;
    }
    for (unsigned part = 0; part < PH_CONTENT_STREAMS; part++)
        if (!put_sums(pager, part))
            return false;
    return true;
}

/*
 * Gives back the space of the relics that a failed transaction wrote, which would keep the disk
 * full. Beginning another transaction first ensures that the failed one cannot count after a crash.
 */
static void release_new_relics(struct ph_pager *pager) {
    if (ph_wal_begin(pager) && ph_history_load(pager))
        ph_history_punch(pager);
    ph_wal_end(pager, false, 0);
}

static bool prepare(struct ph_pager *pager) {
    const bool filled = ph_wal_begin(pager) && ph_history_load(pager) && ph_history_update(pager) &&
                        ph_wal_put_dirty(pager, &pager->catalog) && put_all_sums(pager);
    const bool done = ph_wal_end(pager, filled, 0);
    ph_bitset_clear(&pager->catalog.changed);
    for (unsigned part = 0; part < PH_CONTENT_STREAMS; part++) {
        ph_bitset_clear(&pager->checksums[part].changed);
        if (!done)
            ph_page_cache_clear(&pager->checksums[part]);
    }
    if (!done)
        ph_history_unload(pager);
    if (!done && !pager->session.failure_code &&
        (pager->error.code == ENOSPC || pager->error.code == EDQUOT))
        release_new_relics(pager);
    return done;
}

/* First, since that may make the room that the rest needs. */
static void punch_discarded(struct ph_pager *pager, unsigned stream) {
    uint64_t from = 0;
    uint64_t to = 0;
    PH_FOR_EACH_MEMBER (index, &pager->notes[stream].logged) {
        if (ph_wal_index_latest(pager, ph_page_in(stream, index))->checksum != PH_ABSENT)
            continue;
        if (stream == PH_STREAM_DATA && index < pager->session.mapped_pages) {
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

static bool copy_home(struct ph_pager *pager, unsigned stream, struct ph_file_header *header) {
    punch_discarded(pager, stream);
    PH_FOR_EACH_MEMBER (index, &pager->notes[stream].logged) {
        const ph_page_id page = ph_page_in(stream, index);
        const struct ph_wal_index_entry *logged = ph_wal_index_latest(pager, page);
        if (!logged->location)
            continue;
        void *room = ph_batch_reserve(pager, page);
        if (!room || !ph_pager_read_version(pager, page, ph_wal_entry_version(logged), room))
            return false;
        ph_batch_add(pager);
        if (stream >= PH_STREAM_CHECKSUMS)
            header->checksum_pages[stream - PH_STREAM_CHECKSUMS] =
                ph_max(header->checksum_pages[stream - PH_STREAM_CHECKSUMS], index + 1);
    }
    return ph_batch_flush(pager);
}

static PH_NOINLINE bool empty_log(struct ph_pager *pager) {
    struct ph_file_header header = pager->header;
    for (unsigned stream = 0; stream < 2 * PH_CONTENT_STREAMS; stream++)
        if (!copy_home(pager, stream, &header))
            return false;
    header.epoch = ph_unique_number();
    header.state = pager->session.state;
    if (!ph_header_write(pager, &header))
        return false;
    ph_wal_index_clear(pager);
    pager->session.checkpoints++;
    ph_persist_totals.checkpoints++;
    return true;
}

bool ph_checkpoint(struct ph_pager *pager) {
    if (!pager->session.wal_end)
        return true;
    const int code = ph_file_try_brief_lock(&pager->disk);
    if (code == EAGAIN)
        return PH_FAIL(&pager->error, code, "a reader or a forked child is using the file");
    if (code)
        return ph_pager_fail_lock(pager, code);
    const bool done = prepare(pager) && empty_log(pager);
    ph_file_release_brief_lock(&pager->disk);
    /* Later commits would be lost with the damaged one. */
    if (!done && pager->error.code == EBADMSG)
        pager->session.failure_code = EBADMSG;
    return done;
}

void ph_checkpoint_trim_wal(struct ph_pager *pager, uint64_t keep) {
    const struct ph_session *session = &pager->session;
    /* A writer that was killed may not have synced the header that emptied the log. */
    if (session->wal_end || !session->header_is_ours || (keep && session->wal_allocated <= keep))
        return;
    ph_stream_punch(pager, ph_page_in(PH_STREAM_WAL, keep), UINT64_MAX);
    pager->session.wal_allocated = keep;
}

bool ph_checkpoint_and_shrink(struct ph_pager *pager) {
    const bool done = ph_checkpoint(pager);
    if (!done)
        return false;
    ph_checkpoint_trim_wal(pager, 0);
    /* A snapshot is most often dropped to make room, and so dropping one must need none. */
    if (pager->session.header_is_ours && ph_snapshots_load(pager) && ph_snapshot_count(pager))
        ph_pager_preallocate(pager, PH_STREAM_WAL, LOG_PAGES_TO_DROP);
    return true;
}
