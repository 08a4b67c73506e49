#include "lib/persist/pager/snapshots.h"

#include "lib/os/core/clock.h"
#include "lib/persist/pager/history.h"
#include "lib/persist/pager/stream.h"
#include "lib/persist/pager/wal.h"

#include <string.h>

/* Returns 0 unless the text is all digits, and too few to overflow. */
static uint64_t parse_number(const char *text) {
    enum { MAX_DIGITS = 18 };
    uint64_t number = 0;
    for (size_t index = 0; text[index]; index++) {
        if (text[index] < '0' || text[index] > '9' || index == MAX_DIGITS)
            return 0;
        number = 10 * number + (uint64_t)(text[index] - '0');
    }
    return number;
}

/* Returns the snapshot's index, or the count of snapshots if it does not exist. */
static size_t index_of(const struct ph_pager *pager, const char *which) {
    size_t index = 0;
    while (index < ph_snapshot_count(pager) &&
           ph_snapshot_number(pager, index) != parse_number(which) &&
           (!which[0] || strcmp(ph_snapshot_at(pager, index)->name, which) != 0))
        index++;
    return index;
}

static bool fail(struct ph_pager *pager, int code, const char *which, const char *problem) {
    struct ph_output *text = ph_error_begin(&pager->error, code);
    ph_print(text, "snapshot '");
    ph_print_escaped(text, which, strlen(which), PH_SNAPSHOT_NAME_SIZE);
    ph_print(text, "' %s", problem);
    return false;
}

static bool find(struct ph_pager *pager, const char *which, size_t *index) {
    if (!ph_snapshots_load(pager))
        return false;
    *index = index_of(pager, which);
    return *index < ph_snapshot_count(pager) || fail(pager, ENOENT, which, "does not exist");
}

bool ph_snapshot_find(struct ph_pager *pager, const char *which, struct ph_file_state *state) {
    size_t index;
    if (!find(pager, which, &index))
        return false;
    *state = ph_snapshot_at(pager, index)->state;
    return true;
}

static bool find_changeable(struct ph_pager *pager, const char *which, size_t *index) {
    return find(pager, which, index) &&
           (!ph_snapshot_at(pager, *index)->is_collectors ||
            fail(pager, EBUSY, which, "belongs to a collection under way"));
}

static bool set_name(struct ph_pager *pager, struct ph_snapshot *snapshot, const char *name) {
    name = name ? name : "";
    if (strlen(name) >= sizeof snapshot->name)
        return fail(pager, ENAMETOOLONG, name, "has too long a name");
    if (parse_number(name))
        return fail(pager, EINVAL, name, "has a name that would pass for a number");
    if (strcmp(name, snapshot->name) != 0 && index_of(pager, name) < ph_snapshot_count(pager))
        return fail(pager, EEXIST, name, "exists already");
    memcpy(memset(snapshot->name, 0, sizeof snapshot->name), name, strlen(name));
    return true;
}

bool ph_snapshot_may_name(struct ph_pager *pager, const char *name) {
    return ph_snapshots_load(pager) && set_name(pager, &(struct ph_snapshot){0}, name);
}

static bool set_snapshot(struct ph_pager *pager, size_t index, struct ph_snapshot snapshot) {
    return ph_page_cache_write(&pager->catalog, (1 + index) * sizeof snapshot, &snapshot,
                               sizeof snapshot);
}

static bool set_count(struct ph_pager *pager, uint64_t count) {
    return ph_page_cache_write(&pager->catalog, offsetof(struct ph_catalog_totals, snapshots),
                               &count, sizeof count);
}

static bool remove_at(struct ph_pager *pager, size_t index) {
    ph_file_remove_lock_file(&pager->file, PH_LOCK_SNAPSHOTS + ph_snapshot_number(pager, index));
    const size_t last = ph_snapshot_count(pager) - 1;
    for (; index < last; index++)
        if (!set_snapshot(pager, index, *ph_snapshot_at(pager, index + 1)))
            return false;
    return set_snapshot(pager, last, (struct ph_snapshot){0}) && set_count(pager, last);
}

/* Makes the changes to the cached catalog durable if they are complete, and else discards them. */
static bool save_catalog(struct ph_pager *pager, bool is_complete) {
    const bool saved =
        is_complete &&
        ph_wal_end(pager, ph_wal_begin(pager) && ph_wal_put_dirty(pager, &pager->catalog), 0);
    ph_bitset_clear(&pager->catalog.dirty);
    if (!saved)
        ph_history_unload(pager);
    return saved;
}

/* A reader that comes a moment later is safe too: no page is freed while it stays in its phase. */
bool ph_snapshot_is_in_use(const struct ph_pager *pager, size_t index) {
    const uint64_t lock = PH_LOCK_SNAPSHOTS + ph_snapshot_number(pager, index);
    return ph_snapshot_at(pager, index)->pinned || ph_file_is_locked(&pager->file, lock);
}

/* `newer` counts the unnamed snapshots that are about to be added. */
static bool drop_expired(struct ph_pager *pager, struct ph_retention retention, size_t newer) {
    const uint64_t now = ph_calendar_time();
    for (size_t index = ph_snapshot_count(pager); index-- > 0;) {
        const struct ph_snapshot *snapshot = ph_snapshot_at(pager, index);
        if (!snapshot->name[0] &&
            !ph_is_retained(retention, newer++, ph_excess(now, snapshot->state.time)) &&
            !ph_snapshot_is_in_use(pager, index) && !remove_at(pager, index))
            return false;
    }
    return true;
}

static bool append(struct ph_pager *pager, struct ph_snapshot snapshot) {
    const size_t count = ph_snapshot_count(pager);
    snapshot.state = pager->session.state;
    snapshot.state.transaction++;
    if (count == PH_MAX_SNAPSHOTS)
        return PH_FAIL(&pager->error, EMLINK, "a heap can have only %zu snapshots", count);
    return set_snapshot(pager, count, snapshot) && set_count(pager, count + 1);
}

bool ph_snapshot_create(struct ph_pager *pager, const char *name, struct ph_retention retention) {
    struct ph_snapshot snapshot = {0};
    return save_catalog(pager, ph_snapshots_load(pager) && set_name(pager, &snapshot, name) &&
                                   drop_expired(pager, retention, !snapshot.name[0]) &&
                                   append(pager, snapshot));
}

bool ph_snapshot_create_if_new(struct ph_pager *pager, struct ph_retention retention) {
    if (!ph_snapshots_load(pager))
        return false;
    if (!retention.count)
        return save_catalog(pager, drop_expired(pager, retention, 0));
    size_t count = ph_snapshot_count(pager);
    /* A collection's snapshot does not count: it cannot be restored, and will be dropped. */
    while (count && ph_snapshot_at(pager, count - 1)->is_collectors)
        count--;
    const uint64_t kept = count ? ph_snapshot_at(pager, count - 1)->state.commit : 0;
    return kept == pager->session.state.commit || ph_snapshot_create(pager, NULL, retention);
}

bool ph_snapshot_create_for_collector(struct ph_pager *pager) {
    struct ph_snapshot snapshot = {.pinned = 1, .is_collectors = 1};
    return save_catalog(pager, ph_snapshots_load(pager) &&
                                   set_name(pager, &snapshot, PH_COLLECTORS_SNAPSHOT) &&
                                   append(pager, snapshot));
}

/* A reader that has the snapshot open is safe: no page is freed while it stays in its phase. */
bool ph_snapshot_drop_collectors(struct ph_pager *pager) {
    if (!ph_snapshots_load(pager))
        return false;
    for (size_t index = ph_snapshot_count(pager); index-- > 0;)
        if (ph_snapshot_at(pager, index)->is_collectors &&
            !save_catalog(pager, remove_at(pager, index)))
            return false;
    return true;
}

bool ph_snapshot_cancel_collection(struct ph_pager *pager) {
    if (!ph_wal_may_write(pager))
        return false;
    ph_stream_punch(pager, ph_page_in(PH_STREAM_MARK_STATE, 0), UINT64_MAX);
    return ph_snapshot_drop_collectors(pager);
}

bool ph_snapshot_rename(struct ph_pager *pager, const char *which, const char *name) {
    size_t index;
    if (!find_changeable(pager, which, &index))
        return false;
    struct ph_snapshot snapshot = *ph_snapshot_at(pager, index);
    return save_catalog(pager,
                        set_name(pager, &snapshot, name) && set_snapshot(pager, index, snapshot));
}

bool ph_snapshot_pin(struct ph_pager *pager, const char *which, bool pinned) {
    size_t index;
    if (!find_changeable(pager, which, &index))
        return false;
    struct ph_snapshot snapshot = *ph_snapshot_at(pager, index);
    snapshot.pinned = pinned;
    return save_catalog(pager, set_snapshot(pager, index, snapshot));
}

bool ph_snapshot_may_drop(struct ph_pager *pager, const char *which, size_t *index) {
    return find_changeable(pager, which, index) &&
           (!ph_snapshot_is_in_use(pager, *index) ||
            fail(pager, EBUSY, which,
                 ph_snapshot_at(pager, *index)->pinned ? "is pinned" : "is open"));
}

bool ph_snapshot_drop(struct ph_pager *pager, const char *which) {
    size_t index;
    return ph_snapshot_may_drop(pager, which, &index) &&
           save_catalog(pager, remove_at(pager, index));
}

bool ph_snapshot_select(struct ph_pager *pager, const char *which, struct ph_file_state *state) {
    if (!ph_snapshot_find(pager, which, state))
        return false;
    pager->session.as_of = state->transaction;
    const int code = ph_file_lock_acquire(&pager->file, PH_LOCK_SNAPSHOTS + state->transaction,
                                          PH_FILE_LOCK_SHARED, &pager->session.snapshot);
    return code ? ph_pager_fail_lock(pager, code) : ph_history_load(pager);
}

static bool put_old_versions(struct ph_pager *pager, uint64_t as_of) {
    char bytes[PH_PAGE];
    struct ph_page_version old;
    PH_FOR_EACH_PAGE (page, &pager->header, PH_STREAM_CATALOG)
        if (ph_history_differs(pager, page) &&
            (!ph_pager_locate(pager, page, as_of, &old) ||
             !ph_pager_read_version(pager, page, old, bytes) ||
             !ph_wal_put(pager, page, old.checksum == PH_ABSENT ? NULL : bytes)))
            return false;
    return true;
}

bool ph_snapshot_restore(struct ph_pager *pager, const char *which) {
    size_t index;
    if (!find_changeable(pager, which, &index))
        return false;
    const struct ph_file_state wanted = ph_snapshot_at(pager, index)->state;
    if (!ph_snapshot_cancel_collection(pager) ||
        !ph_snapshot_create_if_new(pager, (struct ph_retention){.count = SIZE_MAX}))
        return false;
    const bool is_complete = ph_wal_begin(pager) && ph_history_load(pager) &&
                             put_old_versions(pager, wanted.transaction);
    return ph_wal_end(pager, is_complete, ph_max(wanted.slices, pager->session.state.slices));
}
