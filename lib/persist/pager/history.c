#include "lib/persist/pager/history.h"

#include "lib/persist/pager/header.h"
#include "lib/persist/pager/stream.h"
#include "lib/persist/pager/wal.h"
#include "policies/arithmetic.h"

static uint64_t relic_offset(size_t index) {
    return (uint64_t)PH_CATALOG_HISTORY_PAGE * PH_PAGE + index * sizeof(struct ph_old_version);
}

static const struct ph_old_version *relic_at(const struct ph_pager *pager, size_t index) {
    return (const struct ph_old_version *)((const char *)pager->catalog.pages.data +
                                           relic_offset(index));
}

static size_t relic_count(const struct ph_pager *pager) {
    return ph_catalog_totals(pager)->old_versions;
}

static bool senseless(struct ph_pager *pager) {
    return PH_DAMAGED(pager, "its catalog of snapshots makes no sense");
}

bool ph_snapshots_load(struct ph_pager *pager) {
    if (!ph_page_cache_read(pager, &pager->catalog, 0))
        return false;
    if (ph_snapshot_count(pager) > PH_MAX_SNAPSHOTS)
        return senseless(pager);
    const uint64_t most_slices = ph_stream_capacity(&pager->header, PH_STREAM_DATA) / PH_UNIT_PAGES;
    for (size_t index = 0; index < ph_snapshot_count(pager); index++) {
        const struct ph_snapshot *snapshot =
            ph_page_cache_read(pager, &pager->catalog, (1 + index) * sizeof *snapshot);
        if (!snapshot)
            return false;
        const struct ph_file_state state = snapshot->state;
        if (state.transaction <= (index ? ph_snapshot_number(pager, index - 1) : 0) ||
            state.transaction > pager->session.state.transaction || state.slices > most_slices ||
            state.slices > PH_MAX_SLICES || state.slices % PH_GROUP_SLICES ||
            snapshot->name[PH_SNAPSHOT_NAME_SIZE - 1])
            return senseless(pager);
    }
    return true;
}

/* The index of the first snapshot that was kept by this transaction or a later one. */
static size_t first_from(const struct ph_pager *pager, uint64_t transaction) {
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

static bool is_needed(const struct ph_pager *pager, const struct ph_old_version *relic) {
    return first_from(pager, relic->from) < first_from(pager, relic->until);
}

static bool link_relic(struct ph_pager *pager, size_t index) {
    const ph_page_id page = relic_at(pager, index)->page;
    struct ph_metadata_mapping *firsts = &pager->first_relics[ph_stream_of(page)];
    if (!ph_metadata_reserve(firsts, (ph_index_of(page) + 1) * sizeof(uint32_t)) ||
        !ph_metadata_reserve(&pager->next_relics, (index + 1) * sizeof(uint32_t)))
        return ph_pager_fail_no_memory(pager);
    uint32_t *first = (uint32_t *)firsts->data + ph_index_of(page);
    ((uint32_t *)pager->next_relics.data)[index] = *first;
    *first = (uint32_t)index + 1;
    return true;
}

static void unlink_relics(struct ph_pager *pager) {
    for (unsigned part = 0; part < PH_CONTENT_STREAMS; part++)
        ph_metadata_unmap(&pager->first_relics[part]);
    ph_metadata_unmap(&pager->next_relics);
    pager->session.history_is_indexed = false;
}

bool ph_history_load(struct ph_pager *pager) {
    if (pager->session.history_is_indexed)
        return true;
    unlink_relics(pager);
    if (!ph_snapshots_load(pager))
        return false;
    const size_t count = relic_count(pager);
    if (count >= UINT32_MAX || count > ph_stream_capacity(&pager->header, PH_STREAM_HISTORY))
        return senseless(pager);
    for (size_t index = 0; index < count; index++) {
        const struct ph_old_version *relic =
            ph_page_cache_read(pager, &pager->catalog, relic_offset(index));
        if (!relic)
            return false;
        if (!relic->until)
            continue;
        const unsigned part = ph_stream_of(relic->page);
        if (part >= PH_STREAM_CATALOG ||
            ph_index_of(relic->page) >= ph_stream_capacity(&pager->header, part))
            return senseless(pager);
        if (!link_relic(pager, index))
            return false;
    }
    return pager->session.history_is_indexed = true;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): `link` is a name to declare */
#define FOR_EACH_RELIC(link, pager, page)                                                         \
    for (size_t link = ph_link_at(&(pager)->first_relics[ph_stream_of(page)], ph_index_of(page)); \
         link; link = ph_link_at(&(pager)->next_relics, link - 1))
/* NOLINTEND(bugprone-macro-parentheses) */

bool ph_history_find(const struct ph_pager *pager, ph_page_id page, uint64_t as_of,
                     struct ph_page_version *version) {
    FOR_EACH_RELIC (link, pager, page) {
        const struct ph_old_version *relic = relic_at(pager, link - 1);
        if (relic->from <= as_of && as_of < relic->until) {
            *version =
                (struct ph_page_version){relic->checksum, ph_page_in(PH_STREAM_HISTORY, link - 1)};
            return true;
        }
    }
    return false;
}

typedef bool version_visitor(struct ph_pager *pager, struct ph_old_version relic,
                             ph_page_id location, void *context);

/*
 * Shows `visit` the page's old versions, in the log or at home, that a snapshot needs. A checkpoint
 * that was cut short may have destroyed some already; but those end no later than a relic does.
 */
static bool visit_versions(struct ph_pager *pager, ph_page_id page, version_visitor *visit,
                           void *context) {
    uint64_t floor = 0;
    FOR_EACH_RELIC (link, pager, page)
        floor = ph_max(floor, relic_at(pager, link - 1)->until);
    struct ph_wal_index_entry newer = *ph_wal_index_latest(pager, page);
    while (newer.transaction > floor) {
        const struct ph_wal_index_entry *found = ph_wal_index_entry(pager, newer.previous);
        const struct ph_wal_index_entry older = found ? *found : (struct ph_wal_index_entry){0};
        struct ph_old_version relic = {page, 0, ph_max(older.transaction, floor),
                                       newer.transaction};
        if (is_needed(pager, &relic)) {
            struct ph_page_version version = ph_wal_entry_version(&older);
            if (!found && !ph_pager_locate_base(pager, page, &version))
                return false;
            relic.checksum = version.checksum;
            if (!visit(pager, relic, version.location, context))
                return false;
        }
        newer = older;
    }
    return true;
}

static bool visit_doomed(struct ph_pager *pager, version_visitor *visit, void *context) {
    for (unsigned part = 0; part < PH_STREAM_CATALOG && ph_snapshot_count(pager); part++)
        PH_FOR_EACH_MEMBER (index, &pager->notes[part].logged)
            if (!visit_versions(pager, ph_page_in(part, index), visit, context))
                return false;
    return true;
}

struct scales {
    uint64_t *bytes;
    size_t stride, count;
};

static bool weigh(struct ph_pager *pager, struct ph_old_version relic, ph_page_id location,
                  void *context) {
    (void)location;
    const struct scales *scales = context;
    const size_t first = first_from(pager, relic.from);
    if (relic.checksum != PH_ABSENT && first + 1 == first_from(pager, relic.until) &&
        first < scales->count)
        *(uint64_t *)((char *)scales->bytes + first * scales->stride) += PH_PAGE;
    return true;
}

bool ph_history_exclusive_bytes(struct ph_pager *pager, uint64_t *bytes, size_t stride,
                                size_t count) {
    struct scales scales = {bytes, stride, count};
    for (size_t index = 0; index < relic_count(pager); index++)
        weigh(pager, *relic_at(pager, index), 0, &scales);
    return visit_doomed(pager, weigh, &scales);
}

static bool set_relic(struct ph_pager *pager, size_t index, struct ph_old_version relic) {
    return ph_page_cache_write(pager, &pager->catalog, relic_offset(index), &relic, sizeof relic);
}

static bool set_relic_count(struct ph_pager *pager, uint64_t count) {
    return ph_page_cache_write(pager, &pager->catalog,
                               offsetof(struct ph_catalog_totals, old_versions), &count,
                               sizeof count);
}

/* A damaged page keeps the checksum that it should have had, so the damage stays plain. */
static bool keep(struct ph_pager *pager, struct ph_old_version relic, ph_page_id location,
                 void *context) {
    size_t *next_unused = context;
    while (*next_unused < relic_count(pager) && relic_at(pager, *next_unused)->until)
        ++*next_unused;
    const size_t index = *next_unused;
    if (!ph_pager_reserve(pager, PH_STREAM_HISTORY, index + 1) || !set_relic(pager, index, relic) ||
        !set_relic_count(pager, ph_max(relic_count(pager), index + 1)) || !link_relic(pager, index))
        return false;
    if (relic.checksum == PH_ABSENT)
        return true;
    void *room = ph_batch_reserve(pager, ph_page_in(PH_STREAM_HISTORY, index));
    if (!room || !ph_stream_read(pager, location, 1, room))
        return false;
    ph_batch_add(pager);
    ph_wal_depend_on_batch(pager);
    return true;
}

/* The snapshots that needed them were dropped durably, so their pages can be used again at once. */
static bool prune(struct ph_pager *pager) {
    size_t count = 0;
    bool has_dead_relics = false;
    for (size_t index = 0; index < relic_count(pager); index++) {
        const struct ph_old_version *relic = relic_at(pager, index);
        if (is_needed(pager, relic)) {
            count = index + 1;
        } else if (relic->until) {
            has_dead_relics = true;
            pager->session.history_is_indexed = false;
            if (!set_relic(pager, index, (struct ph_old_version){0}))
                return false;
        }
    }
    /* Now, since on a full disk that makes the room for the rest of the checkpoint. */
    if (has_dead_relics)
        ph_history_punch(pager);
    return set_relic_count(pager, count) && ph_history_load(pager);
}

bool ph_history_update(struct ph_pager *pager) {
    size_t next_unused = 0;
    return prune(pager) && visit_doomed(pager, keep, &next_unused);
}

void ph_history_punch(struct ph_pager *pager) {
    size_t from = 0;
    for (size_t index = 0; index < relic_count(pager); index++) {
        if (relic_at(pager, index)->checksum != PH_ABSENT) {
            ph_stream_punch(pager, ph_page_in(PH_STREAM_HISTORY, from), index - from);
            from = index + 1;
        }
    }
    ph_stream_punch(pager, ph_page_in(PH_STREAM_HISTORY, from), UINT64_MAX);
}

void ph_history_unload(struct ph_pager *pager) {
    unlink_relics(pager);
    ph_page_cache_clear(&pager->catalog);
}
