/*
 * A view: one commit or snapshot, read a page at a time without mapping it.
 *
 * These functions take the store's locks for themselves, so the program can commit in between. One
 * thread at a time uses a view. A function that returns false has said why in its `trouble`.
 */
#pragma once

#include "lib/persist/tables.h"

struct ph_view {
    struct ph_store *store;
    struct ph_persistent *heap; /* whose store that is, if its commit lock is needed; or NULL */
    uint64_t as_of;             /* PH_LATEST or the number of a snapshot */
    size_t slots;
    uintptr_t base;

    size_t holds;
    uint64_t salvaged_pages; /* that were damaged, and came from elsewhere */
    struct ph_trouble trouble;
};

/*
 * Of a snapshot, or with NULL of the latest commit. Nothing else may write to the store meanwhile.
 */
bool ph_view_start(struct ph_view *view, struct ph_store *store, const char *snapshot);

/* No commit comes between these two. Pairs nest. */
void ph_view_hold(struct ph_view *view);
void ph_view_let_go(struct ph_view *view);

/* Round any direct use of the store. Leaving returns `succeeded`, and else copies its trouble. */
bool ph_view_enter(struct ph_view *view);
bool ph_view_leave(struct ph_view *view, bool succeeded);

/* Is false. */
bool ph_view_lacks_memory(struct ph_view *view);

/* Whether the last failure was that of a page, and not of the process. */
static inline bool ph_view_met_damage(const struct ph_view *view) {
    return view->trouble.error == EBADMSG || view->trouble.error == EIO;
}

/* If the page is damaged, any copy with its checksum will do: a snapshot's, or that in memory. */
bool ph_view_read(struct ph_view *view, ph_page page, void *bytes);

/* The checksums of a group's pages of data. */
enum { PH_GROUP_DATA_PAGES = PH_GROUP_SLOTS * PH_UNIT_PAGES };
bool ph_view_sums(struct ph_view *view, size_t group, uint64_t sums[PH_GROUP_DATA_PAGES]);

/* Fills a buffer with struct ph_root. */
bool ph_view_roots(struct ph_view *view, struct ph_buffer *roots);

struct ph_group {
    struct ph_slot_entry entries[PH_GROUP_SLOTS];
    /* A bit for each live block of the run that starts in the slot. */
    uint64_t live[PH_GROUP_SLOTS][PH_SPAN_WORDS];
};

/* These two check that each run makes sense by itself. Beyond the heap, all is free. */
bool ph_view_entries(struct ph_view *view, size_t group, struct ph_slot_entry *entries);
bool ph_view_group(struct ph_view *view, size_t group, struct ph_group *contents);

static inline bool ph_entry_starts_run(struct ph_slot_entry entry) {
    return entry.use == PH_SLOT_SPAN || entry.use == PH_SLOT_LARGE;
}

/* The size of a run's blocks. */
static inline size_t ph_entry_block_size(struct ph_slot_entry entry) {
    return entry.use == PH_SLOT_SPAN ? entry.size : ph_slot_bytes(entry.reach) - entry.offset;
}

/* Whether two runs that start in one slot have their blocks in the same places. */
static inline bool ph_entries_agree(struct ph_slot_entry one, struct ph_slot_entry other) {
    return one.use == other.use && one.offset == other.offset && one.reach == other.reach &&
           one.size == other.size;
}
