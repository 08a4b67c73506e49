#include "lib/persist/checkpoint.h"

#include "lib/persist/checksum.h"
#include "lib/persist/header.h"
#include "lib/persist/history.h"
#include "lib/persist/log.h"
#include "lib/persist/stream.h"
#include "policies/arithmetic.h"

/* A record of the whole list of snapshots, and the blank page that ends the log. */
enum { LOG_PAGES_TO_DROP = 1 + PH_CATALOG_HISTORY_PAGE + 1 };

static bool set_sum(struct ph_store *store, ph_page page, uint64_t sum) {
    const uint64_t index = ph_index_of(page);
    struct ph_sum_page *sums =
        ph_sheets_edit(store, &store->sums[ph_stream_of(page)], index / PH_PAGE_SUMS);
    if (sums)
        sums->sums[index % PH_PAGE_SUMS] = sum;
    return sums;
}

/* They are written without gaps, so that one which reads as zero is known to be damaged. */
static bool put_sums(struct ph_store *store, unsigned part) {
    struct ph_sheets *sums = &store->sums[part];
    uint64_t end = store->header.sum_pages[part];
    PH_FOR_EACH_MEMBER (index, &sums->changed)
        for (; end <= index; end++)
            if (!ph_sheets_edit(store, sums, end))
                return false;
    PH_FOR_EACH_MEMBER (index, &sums->changed)
        ph_seal(ph_sheet(sums, index), ph_page_in(sums->stream, index) ^ store->header.identity);
    return ph_log_put_sheets(store, sums);
}

/* The sums of the pages in the log, those of this very transaction included. */
static bool put_all_sums(struct ph_store *store) {
    for (size_t link = 1; link <= ph_journal_count(store); link++) {
        const struct ph_logged *logged = ph_journal_entry(store, link);
        if (ph_stream_of(logged->page) < PH_PARTS && !set_sum(store, logged->page, logged->sum))
            return false;
    }
    for (unsigned part = 0; part < PH_PARTS; part++)
        if (!put_sums(store, part))
            return false;
    return true;
}

/*
 * Gives back the space of the relics that a failed transaction wrote, which would keep the disk
 * full. Beginning another transaction first ensures that the failed one cannot count after a crash.
 */
static void release_new_relics(struct ph_store *store) {
    if (ph_log_begin(store) && ph_history_index(store))
        ph_history_punch(store);
    ph_log_end(store, false, 0);
}

static bool prepare(struct ph_store *store) {
    const bool filled = ph_log_begin(store) && ph_history_index(store) &&
                        ph_history_update(store) && ph_log_put_sheets(store, &store->catalog) &&
                        put_all_sums(store);
    const bool done = ph_log_end(store, filled, 0);
    ph_bits_clear(&store->catalog.changed);
    for (unsigned part = 0; part < PH_PARTS; part++) {
        ph_bits_clear(&store->sums[part].changed);
        if (!done)
            ph_sheets_forget(&store->sums[part]);
    }
    if (!done)
        ph_history_forget(store);
    if (!done && !store->session.broken &&
        (store->trouble.error == ENOSPC || store->trouble.error == EDQUOT))
        release_new_relics(store);
    return done;
}

/* First, since that may make the room that the rest needs. */
static void punch_discarded(struct ph_store *store, unsigned stream) {
    uint64_t from = 0;
    uint64_t to = 0;
    PH_FOR_EACH_MEMBER (index, &store->notes[stream].logged) {
        if (ph_journal_latest(store, ph_page_in(stream, index))->sum != PH_ABSENT)
            continue;
        if (stream == PH_STREAM_DATA && index < store->session.mapped_pages) {
            store->session.unpunched_pages++;
            continue;
        }
        if (index != to) {
            ph_stream_punch(store, ph_page_in(stream, from), to - from);
            from = index;
        }
        to = index + 1;
    }
    ph_stream_punch(store, ph_page_in(stream, from), to - from);
}

static bool copy_home(struct ph_store *store, unsigned stream, struct ph_header *header) {
    punch_discarded(store, stream);
    PH_FOR_EACH_MEMBER (index, &store->notes[stream].logged) {
        const ph_page page = ph_page_in(stream, index);
        const struct ph_logged *logged = ph_journal_latest(store, page);
        if (!logged->place)
            continue;
        void *room = ph_batch_room(store, page);
        if (!room || !ph_store_fetch(store, page, ph_logged_version(logged), room))
            return false;
        ph_batch_add(store);
        if (stream >= PH_STREAM_SUMS)
            header->sum_pages[stream - PH_STREAM_SUMS] =
                ph_max(header->sum_pages[stream - PH_STREAM_SUMS], index + 1);
    }
    return ph_batch_flush(store);
}

static PH_NOINLINE bool empty_log(struct ph_store *store) {
    struct ph_header header = store->header;
    for (unsigned stream = 0; stream < 2 * PH_PARTS; stream++)
        if (!copy_home(store, stream, &header))
            return false;
    header.epoch = ph_unique_number();
    header.state = store->session.state;
    if (!ph_header_write(store, &header))
        return false;
    ph_journal_clear(store);
    store->session.checkpoints++;
    ph_persist_totals.checkpoints++;
    return true;
}

bool ph_checkpoint(struct ph_store *store) {
    if (!store->session.log_end)
        return true;
    const int error = ph_disk_try_lock(&store->disk);
    if (error == EAGAIN)
        return PH_FAIL(&store->trouble, error, "a reader or a forked child is using the file");
    if (error)
        return ph_store_cannot_lock(store, error);
    const bool done = prepare(store) && empty_log(store);
    ph_disk_unlock(&store->disk);
    /* Later commits would be lost with the damaged one. */
    if (!done && store->trouble.error == EBADMSG)
        store->session.broken = EBADMSG;
    return done;
}

void ph_checkpoint_trim_log(struct ph_store *store, uint64_t keep) {
    const struct ph_session *session = &store->session;
    /* A writer that was killed may not have synced the header that emptied the log. */
    if (session->log_end || !session->header_is_ours || (keep && session->log_reserved <= keep))
        return;
    ph_stream_punch(store, ph_page_in(PH_STREAM_LOG, keep), UINT64_MAX);
    store->session.log_reserved = keep;
}

bool ph_checkpoint_and_shrink(struct ph_store *store) {
    const bool done = ph_checkpoint(store);
    if (!done)
        return false;
    ph_checkpoint_trim_log(store, 0);
    /* A snapshot is most often dropped to make room, and so dropping one must need none. */
    if (store->session.header_is_ours && ph_snapshots_load(store) && ph_snapshot_count(store))
        ph_header_set_aside(store, PH_STREAM_LOG, LOG_PAGES_TO_DROP);
    return true;
}
