/* Snapshots: commits that stay readable. Each change to their list is one transaction. */
#pragma once

#include "lib/persist/pager/pager.h"
#include "policies/persist/retention.h"

/*
 * Creates a snapshot of the latest commit, and drops the unnamed ones that are no longer retained.
 * `name` may be NULL. The new snapshot's number is the pager's last transaction.
 */
bool ph_snapshot_create(struct ph_pager *pager, const char *name, struct ph_retention retention);

/* Creates an unnamed snapshot, unless there is no commit yet or the newest snapshot is of it. */
bool ph_snapshot_create_if_new(struct ph_pager *pager, struct ph_retention retention);

/* Fails unless a new snapshot could have the name. */
bool ph_snapshot_may_name(struct ph_pager *pager, const char *name);

/* A collection's snapshot is pinned, and only these functions create and drop it. */
#define PH_COLLECTORS_SNAPSHOT "(collection)"
bool ph_snapshot_create_for_collector(struct ph_pager *pager);
bool ph_snapshot_drop_collectors(struct ph_pager *pager);

/* Drops a collection's snapshot, if there is one, and frees the disk blocks of its mark state. */
bool ph_snapshot_cancel_collection(struct ph_pager *pager);

/* Returns whether the snapshot is pinned or open. Needs ph_snapshots_load. */
bool ph_snapshot_is_in_use(const struct ph_pager *pager, size_t index);

/* In the rest, `which` is a snapshot's name, or its number in decimal. */

bool ph_snapshot_find(struct ph_pager *pager, const char *which, struct ph_file_state *state);
bool ph_snapshot_rename(struct ph_pager *pager, const char *which, const char *name);
bool ph_snapshot_pin(struct ph_pager *pager, const char *which, bool pinned);

/* These two fail with EBUSY if the snapshot is pinned or open. */
bool ph_snapshot_may_drop(struct ph_pager *pager, const char *which, size_t *index);
bool ph_snapshot_drop(struct ph_pager *pager, const char *which);

/* Has a reader's page caches show the snapshot, which cannot be dropped until the pager closes. */
bool ph_snapshot_select(struct ph_pager *pager, const char *which, struct ph_file_state *state);

/* Cancels any collection, snapshots the latest commit, and commits the given snapshot's pages. */
bool ph_snapshot_restore(struct ph_pager *pager, const char *which);
