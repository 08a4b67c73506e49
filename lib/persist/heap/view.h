/*
 * A view: one commit or snapshot, read a page at a time without mapping it.
 *
 * These functions take the heap's locks for themselves, so the program can commit between calls.
 * One thread at a time uses a view. A function that returns false has left the cause in `error`.
 */
#pragma once

#include "lib/persist/heap/tables.h"

struct ph_view {
    struct ph_pager *pager;
    struct ph_persistent *heap; /* the pager's, if its commit lock is needed; or NULL */
    uint64_t as_of;             /* PH_LATEST or the number of a snapshot */
    size_t slices;
    uintptr_t base;

    size_t holds;            /* nested calls of ph_view_lock_commits */
    uint64_t salvaged_pages; /* that were damaged, and came from elsewhere */
    struct ph_error *error;
};

/* Views a snapshot, or with NULL the latest commit. Nobody may commit during the call. */
bool ph_view_start(struct ph_view *view, struct ph_pager *pager, const char *snapshot,
                   struct ph_error *error);

/* No commit comes between these two. Pairs nest. */
void ph_view_lock_commits(struct ph_view *view);
void ph_view_unlock_commits(struct ph_view *view);

/* These enclose any direct use of the pager. After a failure, unlocking copies its error. */
bool ph_view_lock_pager(struct ph_view *view);
bool ph_view_unlock_pager(struct ph_view *view, bool succeeded);

/* Evaluates a condition between those two. */
#define PH_WITH_PAGER(view, condition) \
    ph_view_unlock_pager(view, ph_view_lock_pager(view) && (condition))

/* Returns whether the last failure was a bad page, and not a lack of resources. */
static inline bool ph_view_met_damage(const struct ph_view *view) {
    return view->error->code == EBADMSG || view->error->code == EIO;
}

/* Reads a page. If it is damaged, any copy with its checksum will do: a snapshot's, or memory's. */
bool ph_view_read(struct ph_view *view, ph_page_id page, void *bytes);

/* Reads the checksums of a group's pages of data. */
enum { PH_GROUP_DATA_PAGES = PH_GROUP_SLICES * PH_UNIT_PAGES };
bool ph_view_checksums(struct ph_view *view, size_t group, uint64_t checksums[PH_GROUP_DATA_PAGES]);

/* Reads and checks the roots. Their totals are zero. */
typedef PH_VECTOR(struct ph_root_usage) ph_root_vector;
bool ph_view_roots(struct ph_view *view, ph_root_vector *roots);

struct ph_group {
    struct ph_slice_entry entries[PH_GROUP_SLICES];
    /* A bit for each live block of the run that starts in the slice. */
    uint64_t live[PH_GROUP_SLICES][PH_SPAN_WORDS];
};

/* These two read a group, and check each of its runs. Beyond the heap, every slice is free. */
bool ph_view_entries(struct ph_view *view, size_t group, struct ph_slice_entry *entries);
bool ph_view_group(struct ph_view *view, size_t group, struct ph_group *contents);
