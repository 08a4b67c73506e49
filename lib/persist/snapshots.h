/* Snapshots: commits that are kept. Each change to their list is one transaction. */
#pragma once

#include "lib/persist/store.h"
#include "policies/retention.h"

/*
 * Keeps the latest commit, and drops the nameless snapshots that are no longer retained. `name` may
 * be NULL. The snapshot's number is then the store's last transaction.
 */
bool ph_snapshot_keep(struct ph_store *store, const char *name, struct ph_retention retention);

/* The same without a name, unless there is no commit yet or the newest snapshot is of it. */
bool ph_snapshot_keep_if_new(struct ph_store *store, struct ph_retention retention);

/* Whether a new snapshot could have the name. */
bool ph_snapshot_may_name(struct ph_store *store, const char *name);

/* The collector's snapshot is pinned, and only these two keep it and drop it. There may be none. */
#define PH_COLLECTORS_SNAPSHOT "(collection)"
bool ph_snapshot_keep_for_collector(struct ph_store *store);
bool ph_snapshot_drop_collectors(struct ph_store *store);

/* Drops that, and gives the space of the collector's work back. */
bool ph_snapshot_cancel_collection(struct ph_store *store);

/* Whether it is pinned or open. It needs ph_snapshots_load. */
bool ph_snapshot_is_in_use(const struct ph_store *store, size_t index);

/* These take a snapshot's name, or its number in decimal. */

bool ph_snapshot_find(struct ph_store *store, const char *which, struct ph_state *state);
bool ph_snapshot_rename(struct ph_store *store, const char *which, const char *name);
bool ph_snapshot_pin(struct ph_store *store, const char *which, bool pinned);
/* EBUSY: it is pinned or in use. */
bool ph_snapshot_may_drop(struct ph_store *store, const char *which, size_t *index);
bool ph_snapshot_drop(struct ph_store *store, const char *which);

/* For a reader: has the store's sheets show the snapshot, which stays until the store is closed. */
bool ph_snapshot_select(struct ph_store *store, const char *which, struct ph_state *state);

/* Cancels any collection, keeps the latest commit as a snapshot, and then commits what this one
 * has. */
bool ph_snapshot_restore(struct ph_store *store, const char *which);
