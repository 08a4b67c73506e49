#include "lib/persist/pager/history.h"

#include "lib/persist/pager/header.h"
#include "lib/persist/pager/stream.h"

#include <string.h>

static uint64_t entry_offset(size_t index) {
    return (uint64_t)PH_CATALOG_HISTORY_PAGE * PH_PAGE + index * sizeof(struct ph_old_version);
}

static const struct ph_old_version *entry_at(const struct ph_pager *pager, size_t index) {
    return (const struct ph_old_version *)((const char *)pager->catalog.pages.data +
                                           entry_offset(index));
}

static size_t entry_count(const struct ph_pager *pager) {
    return ph_catalog_totals(pager)->old_versions;
}

static bool fail_invalid(struct ph_pager *pager) {
    return PH_DAMAGED(&pager->error, "its catalog of snapshots makes no sense");
}

bool ph_snapshots_load(struct ph_pager *pager) {
    if (!ph_page_cache_read(&pager->catalog, 0))
        return false;
    if (ph_snapshot_count(pager) > PH_MAX_SNAPSHOTS)
        return fail_invalid(pager);
    for (size_t index = 0; index < ph_snapshot_count(pager); index++) {
        const struct ph_snapshot *snapshot =
            ph_page_cache_read(&pager->catalog, (1 + index) * sizeof *snapshot);
        if (!snapshot)
            return false;
        const struct ph_file_state state = snapshot->state;
        if (state.transaction <= (index ? ph_snapshot_number(pager, index - 1) : 0) ||
            state.transaction > pager->session.state.transaction ||
            !ph_is_valid_length(&pager->header, state.slices) ||
            snapshot->name[PH_SNAPSHOT_NAME_SIZE - 1])
            return fail_invalid(pager);
    }
    return true;
}

/* Returns the index of the first snapshot that was created by this transaction or a later one. */
static size_t first_snapshot_from(const struct ph_pager *pager, uint64_t transaction) {
    size_t low = 0;
    for (size_t high = ph_snapshot_count(pager); low < high;) {
        const size_t middle = (low + high) / 2;
        if (ph_snapshot_number(pager, middle) < transaction)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool is_needed(const struct ph_pager *pager, const struct ph_old_version *old) {
    return first_snapshot_from(pager, old->from) < first_snapshot_from(pager, old->until);
}

static bool link_entry(struct ph_pager *pager, size_t index) {
    const ph_page_id page = entry_at(pager, index)->page;
    ph_link_vector *first = &pager->history.first[ph_stream_of(page)];
    if (!ph_vector_reserve(first, ph_index_of(page) + 1) ||
        !ph_vector_reserve(&pager->history.next, index + 1))
        return ph_error_no_memory(&pager->error);
    pager->history.next.items[index] = first->items[ph_index_of(page)];
    first->items[ph_index_of(page)] = (uint32_t)index + 1;
    return true;
}

static size_t first_link(const struct ph_pager *pager, ph_page_id page) {
    return ph_link_at(&pager->history.first[ph_stream_of(page)], ph_index_of(page));
}

static void unlink_all(struct ph_pager *pager) {
    for (unsigned stream = 0; stream < PH_CONTENT_STREAMS; stream++)
        ph_vector_free(&pager->history.first[stream]);
    ph_vector_free(&pager->history.next);
    pager->history.is_loaded = false;
}

bool ph_history_load(struct ph_pager *pager) {
    if (pager->history.is_loaded)
        return true;
    unlink_all(pager);
    if (!ph_snapshots_load(pager))
        return false;
    const size_t count = entry_count(pager);
    if (count >= UINT32_MAX || count > ph_stream_capacity(&pager->header, PH_STREAM_HISTORY))
        return fail_invalid(pager);
    for (size_t index = 0; index < count; index++) {
        const struct ph_old_version *old = ph_page_cache_read(&pager->catalog, entry_offset(index));
        if (!old)
            return false;
        if (!old->until)
            continue;
        const unsigned stream = ph_stream_of(old->page);
        if (stream >= PH_STREAM_CATALOG ||
            ph_index_of(old->page) >= ph_stream_capacity(&pager->header, stream))
            return fail_invalid(pager);
        if (!link_entry(pager, index))
            return false;
    }
    return pager->history.is_loaded = true;
}

bool ph_history_differs(const struct ph_pager *pager, ph_page_id page) {
    return first_link(pager, page) || ph_wal_index_latest(pager, page);
}

bool ph_history_find(const struct ph_pager *pager, ph_page_id page, uint64_t as_of,
                     struct ph_page_version *version) {
    for (size_t link = first_link(pager, page); link; link = pager->history.next.items[link - 1]) {
        const struct ph_old_version *old = entry_at(pager, link - 1);
        if (old->from <= as_of && as_of < old->until) {
            *version =
                (struct ph_page_version){old->checksum, ph_page_in(PH_STREAM_HISTORY, link - 1)};
            return true;
        }
    }
    return false;
}

typedef bool version_visitor(struct ph_pager *pager, struct ph_old_version old, ph_page_id location,
                             void *context);

/*
 * Visits the page's superseded versions, in the WAL or the base page, that a snapshot needs. Skips
 * those up to the newest in the history, which an interrupted checkpoint may have overwritten.
 */
static bool visit_versions(struct ph_pager *pager, ph_page_id page, version_visitor *visit,
                           void *context) {
    uint64_t floor = 0;
    for (size_t link = first_link(pager, page); link; link = pager->history.next.items[link - 1])
        floor = ph_max(floor, entry_at(pager, link - 1)->until);
    struct ph_wal_index_entry newer = *ph_wal_index_latest(pager, page);
    while (newer.transaction > floor) {
        const struct ph_wal_index_entry *found = ph_wal_index_entry(pager, newer.previous);
        const struct ph_wal_index_entry older = found ? *found : (struct ph_wal_index_entry){0};
        struct ph_old_version old = {page, 0, ph_max(older.transaction, floor), newer.transaction};
        if (is_needed(pager, &old)) {
            struct ph_page_version version = older.version;
            if (!found && !ph_pager_locate_base(pager, page, &version))
                return false;
            old.checksum = version.checksum;
            if (!visit(pager, old, version.location, context))
                return false;
        }
        newer = older;
    }
    return true;
}

static bool visit_superseded(struct ph_pager *pager, version_visitor *visit, void *context) {
    for (unsigned stream = 0; stream < PH_STREAM_CATALOG && ph_snapshot_count(pager); stream++)
        PH_FOR_EACH_MEMBER (index, &pager->wal_index.pages[stream])
            if (!visit_versions(pager, ph_page_in(stream, index), visit, context))
                return false;
    return true;
}

static bool count_exclusive(struct ph_pager *pager, struct ph_old_version old, ph_page_id location,
                            void *bytes) {
    (void)location;
    const size_t first = first_snapshot_from(pager, old.from);
    if (old.checksum != PH_ABSENT && first + 1 == first_snapshot_from(pager, old.until))
        ((uint64_t *)bytes)[first] += PH_PAGE;
    return true;
}

const uint64_t *ph_history_exclusive_bytes(struct ph_pager *pager) {
    _Static_assert(PH_MAX_SNAPSHOTS * sizeof(uint64_t) / PH_PAGE < 2, "the scratch pages suffice");
    uint64_t *bytes = memset(pager->scratch.data, 0, ph_snapshot_count(pager) * sizeof *bytes);
    for (size_t index = 0; index < entry_count(pager); index++)
        count_exclusive(pager, *entry_at(pager, index), 0, bytes);
    return visit_superseded(pager, count_exclusive, bytes) ? bytes : NULL;
}

static bool set_entry(struct ph_pager *pager, size_t index, struct ph_old_version old) {
    return ph_page_cache_write(&pager->catalog, entry_offset(index), &old, sizeof old);
}

static bool set_entry_count(struct ph_pager *pager, uint64_t count) {
    return ph_page_cache_write(&pager->catalog, offsetof(struct ph_catalog_totals, old_versions),
                               &count, sizeof count);
}

/* Copies a version to the history. A damaged page keeps its old checksum, so the damage shows. */
static bool keep(struct ph_pager *pager, struct ph_old_version old, ph_page_id location,
                 void *context) {
    size_t *next_unused = context;
    while (*next_unused < entry_count(pager) && entry_at(pager, *next_unused)->until)
        ++*next_unused;
    const size_t index = *next_unused;
    if (!ph_pager_grow_durably(pager, PH_STREAM_HISTORY, index + 1) ||
        !set_entry(pager, index, old) ||
        !set_entry_count(pager, ph_max(entry_count(pager), index + 1)) || !link_entry(pager, index))
        return false;
    if (old.checksum == PH_ABSENT)
        return true;
    void *room = ph_batch_reserve(pager, ph_page_in(PH_STREAM_HISTORY, index));
    const struct ph_page_version version = {old.checksum, location};
    if (!room || !ph_pager_rebuild(pager, old.page, version, room, &(struct ph_rebuilt){0}))
        return false;
    ph_batch_add(pager);
    pager->transaction.wrote_outside_wal = true;
    return true;
}

static bool drop_unneeded(struct ph_pager *pager, bool punches) {
    size_t count = 0;
    bool has_dropped = false;
    for (size_t index = 0; index < entry_count(pager); index++) {
        const struct ph_old_version *old = entry_at(pager, index);
        if (is_needed(pager, old)) {
            count = index + 1;
        } else if (old->until) {
            has_dropped = true;
            pager->history.is_loaded = false;
            if (!set_entry(pager, index, (struct ph_old_version){0}))
                return false;
        }
    }
    /* On a full disk, punching now makes room for the rest of the checkpoint. */
    if (has_dropped && punches)
        ph_history_punch(pager);
    return set_entry_count(pager, count) && ph_history_load(pager);
}

/*
 * The snapshots of an unneeded version are durably gone, so its page can be reused at once, unless
 * a reader may have yet to hear of that. It then stays as it is until the next checkpoint.
 */
bool ph_history_update(struct ph_pager *pager, bool has_readers) {
    size_t next_unused = 0;
    return (has_readers || drop_unneeded(pager, true)) &&
           visit_superseded(pager, keep, &next_unused) &&
           (!has_readers || drop_unneeded(pager, false));
}

void ph_history_punch(struct ph_pager *pager) {
    size_t from = 0;
    for (size_t index = 0; index < entry_count(pager); index++) {
        if (entry_at(pager, index)->checksum != PH_ABSENT) {
            ph_stream_punch(pager, ph_page_in(PH_STREAM_HISTORY, from), index - from);
            from = index + 1;
        }
    }
    ph_stream_punch(pager, ph_page_in(PH_STREAM_HISTORY, from), UINT64_MAX);
}

void ph_history_unload(struct ph_pager *pager) {
    unlink_all(pager);
    ph_page_cache_clear(&pager->catalog);
}
