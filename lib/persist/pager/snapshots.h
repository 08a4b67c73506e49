/* Snapshots: commits that are kept. Each change to their list is one transaction. */
#pragma once

#include "lib/persist/pager/pager.h"
#include "policies/persist/retention.h"

/*
 * Keeps the latest commit, and drops the nameless snapshots that are no longer retained. `name` may
 * be NULL. The snapshot's number is then the store's last transaction.
 */
bool ph_snapshot_create(struct ph_pager *pager, const char *name, struct ph_retention retention);

/* The same without a name, unless there is no commit yet or the newest snapshot is of it. */
bool ph_snapshot_create_if_new(struct ph_pager *pager, struct ph_retention retention);

/* Whether a new snapshot could have the name. */
bool ph_snapshot_may_name(struct ph_pager *pager, const char *name);

/* The collector's snapshot is pinned, and only these two keep it and drop it. There may be none. */
#define PH_COLLECTORS_SNAPSHOT "(collection)"
bool ph_snapshot_create_for_collector(struct ph_pager *pager);
bool ph_snapshot_drop_collectors(struct ph_pager *pager);

/* Drops that, and gives the space of the collector's work back. */
bool ph_snapshot_cancel_collection(struct ph_pager *pager);

/* Whether it is pinned or open. It needs ph_snapshots_load. */
bool ph_snapshot_is_in_use(const struct ph_pager *pager, size_t index);

/* These take a snapshot's name, or its number in decimal. */

bool ph_snapshot_find(struct ph_pager *pager, const char *which, struct ph_file_state *state);
bool ph_snapshot_rename(struct ph_pager *pager, const char *which, const char *name);
bool ph_snapshot_pin(struct ph_pager *pager, const char *which, bool pinned);
/* EBUSY: it is pinned or in use. */
bool ph_snapshot_may_drop(struct ph_pager *pager, const char *which, size_t *index);
bool ph_snapshot_drop(struct ph_pager *pager, const char *which);

/* For a reader: has the store's sheets show the snapshot, which stays until the store is closed. */
bool ph_snapshot_select(struct ph_pager *pager, const char *which, struct ph_file_state *state);

/* Cancels any collection, keeps the latest commit as a snapshot, and then commits what this one
 * has. */
bool ph_snapshot_restore(struct ph_pager *pager, const char *which);
