#include "lib/persist/pager/refresh.h"

#include "lib/os/core/clock.h"
#include "lib/persist/pager/header.h"
#include "lib/persist/pager/history.h"
#include "lib/persist/pager/readers.h"
#include "lib/persist/pager/wal.h"
#include "policies/persist/checkpoints.h"

/*
 * The phase can run further ahead only if the program has closed a descriptor that held the lock.
 */
static bool read_header(struct ph_pager *pager) {
    return ph_header_read(pager) &&
           (pager->header.phase - pager->session.phase <= 1 ||
            PH_FAIL(&pager->error, ESTALE, "a writer has not seen this reader's lock"));
}

/* Retries if the header changes: a WAL seems to overrun the file if a writer has just grown it. */
static bool read_on(struct ph_pager *pager, bool *is_newer) {
    if (!read_header(pager))
        return false;
    for (;;) {
        const uint64_t sequence = pager->header.sequence;
        if (is_newer ? ph_wal_peek(pager, is_newer) : ph_wal_catch_up(pager))
            return true;
        if (!read_header(pager) || pager->header.sequence == sequence)
            return false;
    }
}

static void forget_cached(struct ph_pager *pager, ph_page_id page) {
    const unsigned stream = ph_stream_of(page);
    if (stream == PH_STREAM_CATALOG)
        ph_history_unload(pager);
    else if (stream >= PH_STREAM_CHECKSUMS)
        ph_page_cache_forget(&pager->checksums[stream - PH_STREAM_CHECKSUMS], ph_index_of(page));
}

/* Visits the pages whose latest entry is among these. */
static bool visit_entries(struct ph_pager *pager, size_t first, uint64_t last_transaction,
                          ph_page_visitor *visit, void *context) {
    for (size_t link = first + 1; link <= ph_wal_index_count(pager); link++) {
        const struct ph_wal_index_entry *entry = ph_wal_index_entry(pager, link);
        if (entry->transaction <= last_transaction &&
            ph_stream_of(entry->page) < PH_CONTENT_STREAMS &&
            ph_wal_index_latest(pager, entry->page) == entry && !visit(context, entry->page))
            return false;
    }
    return true;
}

bool ph_pager_advance(struct ph_pager *pager, ph_page_visitor *visit, void *context) {
    const size_t first = ph_wal_index_count(pager);
    const bool is_latest = read_on(pager, NULL);
    for (size_t link = first + 1; link <= ph_wal_index_count(pager); link++)
        forget_cached(pager, ph_wal_index_entry(pager, link)->page);
    if (!visit_entries(pager, first, PH_LATEST, visit, context) || !is_latest)
        return false;
    /* Catching up enters an odd phase. What remains is that a sealed WAL has been copied. */
    if (pager->session.phase != pager->header.phase) {
        if (!visit_entries(pager, 0, pager->header.state.transaction, visit, context))
            return false;
        ph_wal_index_drop_through(pager, pager->header.state.transaction);
        pager->session.phase++;
    }
    return true;
}

bool ph_pager_refresh(struct ph_pager *pager, ph_page_visitor *visit, void *context) {
    if (!ph_pager_advance(pager, visit, context))
        return false;
    ph_readers_move_on(pager);
    return true;
}

bool ph_pager_has_newer_commit(struct ph_pager *pager, bool *is_newer) {
    *is_newer = false;
    return read_on(pager, is_newer);
}

bool ph_pager_sleep_between_polls(uint64_t start, uint64_t timeout) {
    const uint64_t waited = ph_now() - start;
    if (waited >= timeout)
        return false;
    const struct timespec nap = ph_timespec(ph_min(ph_poll_interval(waited), timeout - waited));
    return PH_SYSCALL(SYS_nanosleep, &nap) != -EINTR;
}

bool ph_pager_await_commit(struct ph_pager *pager, uint64_t timeout, bool *is_newer) {
    for (const uint64_t start = ph_now(); ph_pager_has_newer_commit(pager, is_newer);)
        if (*is_newer || !ph_pager_sleep_between_polls(start, timeout))
            return true;
    return false;
}
