/*
 * A view: one commit or snapshot, read a page at a time without mapping it.
 *
 * These functions take the store's locks for themselves, so the program can commit in between. One
 * thread at a time uses a view. A function that returns false has said why in its `error`.
 */
#pragma once

#include "lib/persist/heap/tables.h"

struct ph_view {
    struct ph_pager *pager;
    struct ph_persistent *heap; /* whose store that is, if its commit lock is needed; or NULL */
    uint64_t as_of;             /* PH_LATEST or the number of a snapshot */
    size_t slices;
    uintptr_t base;

    size_t holds;
    uint64_t salvaged_pages; /* that were damaged, and came from elsewhere */
    struct ph_error error;
};

/*
 * Of a snapshot, or with NULL of the latest commit. Nothing else may write to the store meanwhile.
 */
bool ph_view_start(struct ph_view *view, struct ph_pager *pager, const char *snapshot);

/* No commit comes between these two. Pairs nest. */
void ph_view_lock_commits(struct ph_view *view);
void ph_view_unlock_commits(struct ph_view *view);

/* Round any direct use of the store. Leaving returns `succeeded`, and else copies its trouble. */
bool ph_view_enter(struct ph_view *view);
bool ph_view_leave(struct ph_view *view, bool succeeded);

/* Is false. */
bool ph_view_fail_no_memory(struct ph_view *view);

/* Whether the last failure was that of a page, and not of the process. */
static inline bool ph_view_met_damage(const struct ph_view *view) {
    return view->error.code == EBADMSG || view->error.code == EIO;
}

/* If the page is damaged, any copy with its checksum will do: a snapshot's, or that in memory. */
bool ph_view_read(struct ph_view *view, ph_page_id page, void *bytes);

/* The checksums of a group's pages of data. */
enum { PH_GROUP_DATA_PAGES = PH_GROUP_SLICES * PH_UNIT_PAGES };
bool ph_view_checksums(struct ph_view *view, size_t group, uint64_t checksums[PH_GROUP_DATA_PAGES]);

/* Fills a buffer with struct ph_root. */
bool ph_view_roots(struct ph_view *view, struct ph_buffer *roots);

struct ph_group {
    struct ph_slice_entry entries[PH_GROUP_SLICES];
    /* A bit for each live block of the run that starts in the slice. */
    uint64_t live[PH_GROUP_SLICES][PH_SPAN_WORDS];
};

/* These two check that each run makes sense by itself. Beyond the heap, all is free. */
bool ph_view_entries(struct ph_view *view, size_t group, struct ph_slice_entry *entries);
bool ph_view_group(struct ph_view *view, size_t group, struct ph_group *contents);

static inline bool ph_entry_starts_run(struct ph_slice_entry entry) {
    return entry.use == PH_SLICE_SPAN || entry.use == PH_SLICE_LARGE;
}

/* The size of a run's blocks. */
static inline size_t ph_entry_block_size(struct ph_slice_entry entry) {
    return entry.use == PH_SLICE_SPAN ? entry.size : ph_slice_bytes(entry.length) - entry.offset;
}

/* Whether two runs that start in one slice have their blocks in the same places. */
static inline bool ph_entries_agree(struct ph_slice_entry one, struct ph_slice_entry other) {
    return one.use == other.use && one.offset == other.offset && one.length == other.length &&
           one.size == other.size;
}
