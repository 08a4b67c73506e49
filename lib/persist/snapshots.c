#include "lib/persist/snapshots.h"

#include "lib/os/clock.h"
#include "lib/persist/history.h"
#include "lib/persist/log.h"
#include "lib/persist/stream.h"

#include <string.h>

/* Enough of a name to recognise it. */
enum { SHOWN_BYTES = PH_SNAPSHOT_NAME_SIZE };

/* 0 unless the text is all digits, and few enough. */
static uint64_t number_in(const char *text) {
    enum { MOST_DIGITS = 18 };
    uint64_t number = 0;
    for (size_t index = 0; text[index]; index++) {
        if (text[index] < '0' || text[index] > '9' || index == MOST_DIGITS)
            return 0;
        number = 10 * number + (uint64_t)(text[index] - '0');
    }
    return number;
}

/* The count of snapshots if there is none. */
static size_t index_of(const struct ph_store *store, const char *which) {
    size_t index = 0;
    while (index < ph_snapshot_count(store) &&
           ph_snapshot_number(store, index) != number_in(which) &&
           (!which[0] || strcmp(ph_snapshot_at(store, index)->name, which) != 0))
        index++;
    return index;
}

static bool complain(struct ph_store *store, int error, const char *which, const char *complaint) {
    struct ph_output *text = ph_trouble_begin(&store->trouble, error);
    ph_print(text, "snapshot '");
    ph_print_escaped(text, which, strlen(which), SHOWN_BYTES);
    ph_print(text, "' %s", complaint);
    return false;
}

static bool find(struct ph_store *store, const char *which, size_t *index) {
    if (!ph_snapshots_load(store))
        return false;
    *index = index_of(store, which);
    return *index < ph_snapshot_count(store) || complain(store, ENOENT, which, "does not exist");
}

bool ph_snapshot_find(struct ph_store *store, const char *which, struct ph_state *state) {
    size_t index;
    if (!find(store, which, &index))
        return false;
    *state = ph_snapshot_at(store, index)->state;
    return true;
}

/* For anything but reading. */
static bool find_users(struct ph_store *store, const char *which, size_t *index) {
    return find(store, which, index) &&
           (!ph_snapshot_at(store, *index)->is_collectors ||
            complain(store, EBUSY, which, "belongs to a collection under way"));
}

static bool set_name(struct ph_store *store, struct ph_snapshot *snapshot, const char *name) {
    name = name ? name : "";
    if (strlen(name) >= sizeof snapshot->name)
        return complain(store, ENAMETOOLONG, name, "has too long a name");
    if (number_in(name))
        return complain(store, EINVAL, name, "has a name that would pass for a number");
    if (strcmp(name, snapshot->name) != 0 && index_of(store, name) < ph_snapshot_count(store))
        return complain(store, EEXIST, name, "exists already");
    memcpy(memset(snapshot->name, 0, sizeof snapshot->name), name, strlen(name));
    return true;
}

bool ph_snapshot_may_name(struct ph_store *store, const char *name) {
    return ph_snapshots_load(store) && set_name(store, &(struct ph_snapshot){0}, name);
}

static bool set_snapshot(struct ph_store *store, size_t index, struct ph_snapshot snapshot) {
    return ph_sheets_set(store, &store->catalog, (1 + index) * sizeof snapshot, &snapshot,
                         sizeof snapshot);
}

static bool set_count(struct ph_store *store, uint64_t count) {
    return ph_sheets_set(store, &store->catalog, offsetof(struct ph_catalog_totals, snapshots),
                         &count, sizeof count);
}

static bool remove_at(struct ph_store *store, size_t index) {
    ph_disk_remove_lock_file(&store->disk, PH_LOCK_SNAPSHOTS + ph_snapshot_number(store, index));
    const size_t last = ph_snapshot_count(store) - 1;
    for (; index < last; index++)
        if (!set_snapshot(store, index, *ph_snapshot_at(store, index + 1)))
            return false;
    return set_snapshot(store, last, (struct ph_snapshot){0}) && set_count(store, last);
}

/* Makes the changes to the catalog's sheets durable, or undoes them. */
static bool conclude(struct ph_store *store, bool wanted) {
    if (wanted)
        wanted =
            ph_log_end(store, ph_log_begin(store) && ph_log_put_sheets(store, &store->catalog), 0);
    ph_bits_clear(&store->catalog.changed);
    if (!wanted)
        ph_history_forget(store);
    return wanted;
}

/* A reader that pins it a moment later is safe all the same: its pages wait for a checkpoint. */
bool ph_snapshot_is_in_use(const struct ph_store *store, size_t index) {
    const uint64_t lock = PH_LOCK_SNAPSHOTS + ph_snapshot_number(store, index);
    return ph_snapshot_at(store, index)->pinned || ph_disk_is_locked(&store->disk, lock);
}

static bool thin_out(struct ph_store *store, struct ph_retention retention, size_t newer) {
    const uint64_t now = ph_calendar_time();
    for (size_t index = ph_snapshot_count(store); index-- > 0;) {
        const struct ph_snapshot *snapshot = ph_snapshot_at(store, index);
        if (!snapshot->name[0] &&
            !ph_is_retained(retention, newer++, ph_excess(now, snapshot->state.time)) &&
            !ph_snapshot_is_in_use(store, index) && !remove_at(store, index))
            return false;
    }
    return true;
}

static bool append(struct ph_store *store, struct ph_snapshot snapshot) {
    const size_t count = ph_snapshot_count(store);
    if (count == PH_MOST_SNAPSHOTS)
        return PH_FAIL(&store->trouble, EMLINK, "a heap can have only %zu snapshots", count);
    return set_snapshot(store, count, snapshot) && set_count(store, count + 1);
}

bool ph_snapshot_keep(struct ph_store *store, const char *name, struct ph_retention retention) {
    struct ph_snapshot snapshot = {.state = store->session.state};
    snapshot.state.transaction++;
    return conclude(store, ph_snapshots_load(store) && set_name(store, &snapshot, name) &&
                               thin_out(store, retention, !snapshot.name[0]) &&
                               append(store, snapshot));
}

bool ph_snapshot_keep_if_new(struct ph_store *store, struct ph_retention retention) {
    if (!ph_snapshots_load(store))
        return false;
    if (!retention.count)
        return conclude(store, thin_out(store, retention, 0));
    size_t count = ph_snapshot_count(store);
    /* A collector's cannot be restored, and will be dropped. */
    while (count && ph_snapshot_at(store, count - 1)->is_collectors)
        count--;
    const uint64_t kept = count ? ph_snapshot_at(store, count - 1)->state.commit : 0;
    return kept == store->session.state.commit || ph_snapshot_keep(store, NULL, retention);
}

bool ph_snapshot_keep_for_collector(struct ph_store *store) {
    struct ph_snapshot snapshot = {.state = store->session.state, .pinned = 1, .is_collectors = 1};
    snapshot.state.transaction++;
    return conclude(store, ph_snapshots_load(store) &&
                               set_name(store, &snapshot, PH_COLLECTORS_SNAPSHOT) &&
                               append(store, snapshot));
}

/* A reader that has it open is safe: its pages wait for a checkpoint. */
bool ph_snapshot_drop_collectors(struct ph_store *store) {
    if (!ph_snapshots_load(store))
        return false;
    for (size_t index = ph_snapshot_count(store); index-- > 0;)
        if (ph_snapshot_at(store, index)->is_collectors &&
            !conclude(store, remove_at(store, index)))
            return false;
    return true;
}

bool ph_snapshot_cancel_collection(struct ph_store *store) {
    if (!ph_log_may_write(store))
        return false;
    ph_stream_punch(store, ph_page_in(PH_STREAM_WORK, 0), UINT64_MAX);
    return ph_snapshot_drop_collectors(store);
}

bool ph_snapshot_rename(struct ph_store *store, const char *which, const char *name) {
    size_t index;
    if (!find_users(store, which, &index))
        return false;
    struct ph_snapshot snapshot = *ph_snapshot_at(store, index);
    return conclude(store,
                    set_name(store, &snapshot, name) && set_snapshot(store, index, snapshot));
}

bool ph_snapshot_pin(struct ph_store *store, const char *which, bool pinned) {
    size_t index;
    if (!find_users(store, which, &index))
        return false;
    struct ph_snapshot snapshot = *ph_snapshot_at(store, index);
    snapshot.pinned = pinned;
    return conclude(store, set_snapshot(store, index, snapshot));
}

bool ph_snapshot_may_drop(struct ph_store *store, const char *which, size_t *index) {
    return find_users(store, which, index) &&
           (!ph_snapshot_is_in_use(store, *index) ||
            complain(store, EBUSY, which,
                     ph_snapshot_at(store, *index)->pinned ? "is pinned" : "is open"));
}

bool ph_snapshot_drop(struct ph_store *store, const char *which) {
    size_t index;
    return ph_snapshot_may_drop(store, which, &index) && conclude(store, remove_at(store, index));
}

bool ph_snapshot_select(struct ph_store *store, const char *which, struct ph_state *state) {
    if (!ph_snapshot_find(store, which, state))
        return false;
    store->session.as_of = state->transaction;
    const int error = ph_disk_claim(&store->disk, PH_LOCK_SNAPSHOTS + state->transaction,
                                    PH_CLAIM_SHARED, &store->session.pin);
    return error ? ph_store_cannot_lock(store, error) : ph_history_index(store);
}

static bool put_old_version(struct ph_store *store, ph_page page, uint64_t as_of) {
    char bytes[PH_PAGE];
    struct ph_version old;
    return ph_store_locate(store, page, as_of, &old) && ph_store_fetch(store, page, old, bytes) &&
           ph_log_put(store, page, old.sum == PH_ABSENT ? NULL : bytes);
}

static bool put_old_versions(struct ph_store *store, uint64_t as_of) {
    for (unsigned part = 0; part < PH_STREAM_CATALOG; part++) {
        for (uint64_t index = 0; index < ph_stream_capacity(&store->header, part); index++) {
            const ph_page page = ph_page_in(part, index);
            if (ph_history_differs(store, page) && !put_old_version(store, page, as_of))
                return false;
        }
    }
    return true;
}

bool ph_snapshot_restore(struct ph_store *store, const char *which) {
    size_t index;
    if (!find_users(store, which, &index))
        return false;
    const struct ph_state wanted = ph_snapshot_at(store, index)->state;
    if (!ph_snapshot_cancel_collection(store) ||
        !ph_snapshot_keep_if_new(store, (struct ph_retention){.count = SIZE_MAX}))
        return false;
    const bool filled = ph_log_begin(store) && ph_history_index(store) &&
                        put_old_versions(store, wanted.transaction);
    return ph_log_end(store, filled, ph_max(wanted.slots, store->session.state.slots));
}
