#include "lib/persist/history.h"

#include "lib/persist/header.h"
#include "lib/persist/log.h"
#include "lib/persist/stream.h"
#include "policies/arithmetic.h"

static uint64_t relic_offset(size_t index) {
    return (uint64_t)PH_CATALOG_HISTORY_PAGE * PH_PAGE + index * sizeof(struct ph_relic);
}

static const struct ph_relic *relic_at(const struct ph_store *store, size_t index) {
    return (const struct ph_relic *)((const char *)store->catalog.pages.data + relic_offset(index));
}

static size_t relic_count(const struct ph_store *store) {
    return ph_catalog_totals(store)->relics;
}

static bool senseless(struct ph_store *store) {
    return PH_DAMAGED(store, "its catalog of snapshots makes no sense");
}

bool ph_snapshots_load(struct ph_store *store) {
    if (!ph_sheets_view(store, &store->catalog, 0))
        return false;
    if (ph_snapshot_count(store) > PH_MOST_SNAPSHOTS)
        return senseless(store);
    const uint64_t most_slots = ph_stream_capacity(&store->header, PH_STREAM_DATA) / PH_UNIT_PAGES;
    for (size_t index = 0; index < ph_snapshot_count(store); index++) {
        const struct ph_snapshot *snapshot =
            ph_sheets_view(store, &store->catalog, (1 + index) * sizeof *snapshot);
        if (!snapshot)
            return false;
        const struct ph_state state = snapshot->state;
        if (state.transaction <= (index ? ph_snapshot_number(store, index - 1) : 0) ||
            state.transaction > store->session.state.transaction || state.slots > most_slots ||
            state.slots > PH_MOST_SLOTS || state.slots % PH_GROUP_SLOTS ||
            snapshot->name[PH_SNAPSHOT_NAME_SIZE - 1])
            return senseless(store);
    }
    return true;
}

/* The index of the first snapshot that was kept by this transaction or a later one. */
static size_t first_from(const struct ph_store *store, uint64_t transaction) {
    size_t low = 0;
    for (size_t high = ph_snapshot_count(store); low < high;) {
        const size_t middle = (low + high) / 2;
        if (ph_snapshot_number(store, middle) < transaction)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool is_needed(const struct ph_store *store, const struct ph_relic *relic) {
    return first_from(store, relic->from) < first_from(store, relic->until);
}

static bool link_relic(struct ph_store *store, size_t index) {
    const ph_page page = relic_at(store, index)->page;
    struct ph_area *firsts = &store->first_relics[ph_stream_of(page)];
    if (!ph_area_reserve(firsts, (ph_index_of(page) + 1) * sizeof(uint32_t)) ||
        !ph_area_reserve(&store->next_relics, (index + 1) * sizeof(uint32_t)))
        return ph_store_lacks_memory(store);
    uint32_t *first = (uint32_t *)firsts->data + ph_index_of(page);
    ((uint32_t *)store->next_relics.data)[index] = *first;
    *first = (uint32_t)index + 1;
    return true;
}

static void unlink_relics(struct ph_store *store) {
    for (unsigned part = 0; part < PH_PARTS; part++)
        ph_area_drop(&store->first_relics[part]);
    ph_area_drop(&store->next_relics);
    store->session.history_is_indexed = false;
}

bool ph_history_index(struct ph_store *store) {
    if (store->session.history_is_indexed)
        return true;
    unlink_relics(store);
    if (!ph_snapshots_load(store))
        return false;
    const size_t count = relic_count(store);
    if (count >= UINT32_MAX || count > ph_stream_capacity(&store->header, PH_STREAM_HISTORY))
        return senseless(store);
    for (size_t index = 0; index < count; index++) {
        const struct ph_relic *relic = ph_sheets_view(store, &store->catalog, relic_offset(index));
        if (!relic)
            return false;
        if (!relic->until)
            continue;
        const unsigned part = ph_stream_of(relic->page);
        if (part >= PH_STREAM_CATALOG ||
            ph_index_of(relic->page) >= ph_stream_capacity(&store->header, part))
            return senseless(store);
        if (!link_relic(store, index))
            return false;
    }
    return store->session.history_is_indexed = true;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): `link` is a name to declare */
#define FOR_EACH_RELIC(link, store, page)                                                         \
    for (size_t link = ph_link_at(&(store)->first_relics[ph_stream_of(page)], ph_index_of(page)); \
         link; link = ph_link_at(&(store)->next_relics, link - 1))
/* NOLINTEND(bugprone-macro-parentheses) */

bool ph_history_find(const struct ph_store *store, ph_page page, uint64_t as_of,
                     struct ph_version *version) {
    FOR_EACH_RELIC (link, store, page) {
        const struct ph_relic *relic = relic_at(store, link - 1);
        if (relic->from <= as_of && as_of < relic->until) {
            *version = (struct ph_version){relic->sum, ph_page_in(PH_STREAM_HISTORY, link - 1)};
            return true;
        }
    }
    return false;
}

typedef bool version_visitor(struct ph_store *store, struct ph_relic relic, ph_page place,
                             void *context);

/*
 * Shows `visit` the page's old versions, in the log or at home, that a snapshot needs. A checkpoint
 * that was cut short may have destroyed some already; but those end no later than a relic does.
 */
static bool visit_versions(struct ph_store *store, ph_page page, version_visitor *visit,
                           void *context) {
    uint64_t floor = 0;
    FOR_EACH_RELIC (link, store, page)
        floor = ph_max(floor, relic_at(store, link - 1)->until);
    struct ph_logged newer = *ph_journal_latest(store, page);
    while (newer.transaction > floor) {
        const struct ph_logged *found = ph_journal_entry(store, newer.previous);
        const struct ph_logged older = found ? *found : (struct ph_logged){0};
        struct ph_relic relic = {page, 0, ph_max(older.transaction, floor), newer.transaction};
        if (is_needed(store, &relic)) {
            struct ph_version version = ph_logged_version(&older);
            if (!found && !ph_store_locate_at_home(store, page, &version))
                return false;
            relic.sum = version.sum;
            if (!visit(store, relic, version.place, context))
                return false;
        }
        newer = older;
    }
    return true;
}

static bool visit_doomed(struct ph_store *store, version_visitor *visit, void *context) {
    for (unsigned part = 0; part < PH_STREAM_CATALOG && ph_snapshot_count(store); part++)
        PH_FOR_EACH_MEMBER (index, &store->notes[part].logged)
            if (!visit_versions(store, ph_page_in(part, index), visit, context))
                return false;
    return true;
}

struct scales {
    uint64_t *bytes;
    size_t stride, count;
};

static bool weigh(struct ph_store *store, struct ph_relic relic, ph_page place, void *context) {
    (void)place;
    const struct scales *scales = context;
    const size_t first = first_from(store, relic.from);
    if (relic.sum != PH_ABSENT && first + 1 == first_from(store, relic.until) &&
        first < scales->count)
        *(uint64_t *)((char *)scales->bytes + first * scales->stride) += PH_PAGE;
    return true;
}

bool ph_history_weigh(struct ph_store *store, uint64_t *bytes, size_t stride, size_t count) {
    struct scales scales = {bytes, stride, count};
    for (size_t index = 0; index < relic_count(store); index++)
        weigh(store, *relic_at(store, index), 0, &scales);
    return visit_doomed(store, weigh, &scales);
}

static bool set_relic(struct ph_store *store, size_t index, struct ph_relic relic) {
    return ph_sheets_set(store, &store->catalog, relic_offset(index), &relic, sizeof relic);
}

static bool set_relic_count(struct ph_store *store, uint64_t count) {
    return ph_sheets_set(store, &store->catalog, offsetof(struct ph_catalog_totals, relics), &count,
                         sizeof count);
}

/* A damaged page keeps the checksum that it should have had, so the damage stays plain. */
static bool keep(struct ph_store *store, struct ph_relic relic, ph_page place, void *context) {
    size_t *next_unused = context;
    while (*next_unused < relic_count(store) && relic_at(store, *next_unused)->until)
        ++*next_unused;
    const size_t index = *next_unused;
    if (!ph_header_reserve(store, PH_STREAM_HISTORY, index + 1) ||
        !set_relic(store, index, relic) ||
        !set_relic_count(store, ph_max(relic_count(store), index + 1)) || !link_relic(store, index))
        return false;
    if (relic.sum == PH_ABSENT)
        return true;
    void *room = ph_batch_room(store, ph_page_in(PH_STREAM_HISTORY, index));
    if (!room || !ph_stream_read(store, place, 1, room))
        return false;
    ph_batch_add(store);
    ph_log_depend_on_batch(store);
    return true;
}

/* The snapshots that needed them were dropped durably, so their pages can be used again at once. */
static bool prune(struct ph_store *store) {
    size_t count = 0;
    bool has_dead_relics = false;
    for (size_t index = 0; index < relic_count(store); index++) {
        const struct ph_relic *relic = relic_at(store, index);
        if (is_needed(store, relic)) {
            count = index + 1;
        } else if (relic->until) {
            has_dead_relics = true;
            store->session.history_is_indexed = false;
            if (!set_relic(store, index, (struct ph_relic){0}))
                return false;
        }
    }
    /* Now, since on a full disk that makes the room for the rest of the checkpoint. */
    if (has_dead_relics)
        ph_history_punch(store);
    return set_relic_count(store, count) && ph_history_index(store);
}

bool ph_history_update(struct ph_store *store) {
    size_t next_unused = 0;
    return prune(store) && visit_doomed(store, keep, &next_unused);
}

void ph_history_punch(struct ph_store *store) {
    size_t from = 0;
    for (size_t index = 0; index < relic_count(store); index++) {
        if (relic_at(store, index)->sum != PH_ABSENT) {
            ph_stream_punch(store, ph_page_in(PH_STREAM_HISTORY, from), index - from);
            from = index + 1;
        }
    }
    ph_stream_punch(store, ph_page_in(PH_STREAM_HISTORY, from), UINT64_MAX);
}

void ph_history_forget(struct ph_store *store) {
    unlink_relics(store);
    ph_sheets_forget(&store->catalog);
}
