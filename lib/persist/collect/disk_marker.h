/*
 * The disk marker finds the unreachable blocks of a commit or snapshot that need not fit in memory.
 *
 * It shares the pointer filter and the mark entries with lib/mark, so both agree on what a pointer
 * is. Its bitmaps are in the mark state (mark_state.h), and it reads the heap through a cache
 * (read_cache.h). A newly marked block is scanned at once if its page is cached. Any other turns
 * grey, and waits for the marker's next pass over the heap in address order.
 *
 * Unreached blocks are garbage, unless a page was lost. They are then orphans, and the last stage
 * (enum ph_disk_stage) leaves only the first block of each orphaned structure unreached.
 *
 * Offsets count from the heap's base. A function that returns false has set the view's error.
 */
#pragma once

#include "lib/mark/workers.h"
#include "lib/persist/collect/read_cache.h"
#include "lib/persist/collect/remote_set.h"

/* One word of each bitmap. Part of the file's format. */
struct ph_disk_marks {
    uint64_t unreached, grey;
};

/* A marker starts zeroed, is never destroyed, and can be started again. */
struct ph_disk_marker {
    struct ph_view view;       /* set by the caller */
    ph_disk_observer *observe; /* set by the caller; may be NULL */

    struct ph_disk_progress progress;
    struct ph_mark_state_layout {
        size_t roots, pending, slice_entries, checksums, marks, held, peers, remote, end;
    } layout; /* where each part of the mark state starts (docs/format.md) */
    struct ph_mark_state state;
    struct ph_read_cache cache;
    struct ph_pointer_filter filter;
    uintptr_t outside_from; /* the lowest address that programs and the kernel choose */
    PH_VECTOR(struct ph_mark_entry) entries; /* one for each slice, and two more */
    ph_root_vector roots;
    struct ph_group group; /* scratch space */

    /* The spans that have grey blocks, and the slices of large blocks that await scanning. */
    struct ph_bitset pending;
    size_t pending_count, cursor;
    PH_VECTOR(ph_mark_item) stack;
    size_t depth, effort;
    size_t scanning;                /* the offset of the block that is being scanned, or 0 */
    struct ph_block_total credited; /* the part of `reached` that is in some root's total */

    /* With peers, the marking cannot end until the caller clears `awaits_peers`. */
    struct ph_remote_set remote;
    bool awaits_peers;
    bool is_idle; /* the last step has ended because only a peer can give the marker more work */
};

/*
 * Starts afresh, from the view's tables. `token` names the saves, and 0 keeps the mark state in
 * memory only. `held` has the program's roots, in units of PH_MIN_ALIGNMENT, or is NULL.
 * `peers` may be NULL too.
 */
bool ph_disk_marker_start(struct ph_disk_marker *marker, size_t memory_bytes, unsigned rules,
                          uint64_t token, const struct ph_bitset *held,
                          const struct ph_peers *peers);

/* Continues from a save, and points the view at the save's snapshot. */
bool ph_disk_marker_resume(struct ph_disk_marker *marker, struct ph_mark_state_header header,
                           size_t memory_bytes);

/* Marks until it has spent `effort`, counted in bytes scanned. The default takes about 1 ms. */
enum { PH_DEFAULT_STEP_EFFORT = 2 * 1024 * 1024 };
bool ph_disk_marker_step(struct ph_disk_marker *marker, size_t effort);

bool ph_disk_marker_save(struct ph_disk_marker *marker);

/* Both free the marker's memory and keep `progress`. Shrinking also keeps `roots`. */
void ph_disk_marker_shrink(struct ph_disk_marker *marker);
void ph_disk_marker_end(struct ph_disk_marker *marker);

static inline bool ph_disk_marker_is_done(const struct ph_disk_marker *marker) {
    return marker->progress.stage == PH_DISK_STAGE_DONE;
}

PH_INLINE struct ph_mark_entry *ph_disk_entry_at(const struct ph_disk_marker *marker,
                                                 size_t offset) {
    return &marker->entries.items[offset >> PH_SLICE_SHIFT];
}

/* Returns the entry of the run that starts in a slice, or NULL. */
static inline const struct ph_mark_entry *ph_disk_run(const struct ph_disk_marker *marker,
                                                      size_t slice) {
    const struct ph_mark_entry *entry = &marker->entries.items[slice];
    return entry->words && ph_mark_entry_first(entry) == slice ? entry : NULL;
}

/* Returns a slice's entry in the view's tables. */
static inline struct ph_slice_entry ph_disk_slice(struct ph_disk_marker *marker, size_t slice) {
    const size_t at = marker->layout.slice_entries + slice * sizeof(struct ph_slice_entry);
    return *(const struct ph_slice_entry *)ph_mark_state_at(&marker->state, at);
}

/* These two return the marks that include a run's block `index`, as ph_mark_state_at does. */
PH_INLINE const struct ph_disk_marks *
ph_disk_marks(struct ph_disk_marker *marker, const struct ph_mark_entry *entry, size_t index) {
    const size_t at = (entry->word + index / PH_WORD_BITS) * sizeof(struct ph_disk_marks);
    return ph_mark_state_at(&marker->state, marker->layout.marks + at);
}

PH_INLINE struct ph_disk_marks *
ph_disk_edit_marks(struct ph_disk_marker *marker, const struct ph_mark_entry *entry, size_t index) {
    const size_t at = (entry->word + index / PH_WORD_BITS) * sizeof(struct ph_disk_marks);
    return ph_mark_state_edit(&marker->state, marker->layout.marks + at);
}

static inline size_t ph_disk_block_size(struct ph_disk_marker *marker,
                                        const struct ph_mark_entry *entry) {
    return entry->size ? entry->size
                       : ph_entry_block_size(ph_disk_slice(marker, ph_mark_entry_first(entry)));
}

static inline struct ph_class_usage *ph_disk_class(struct ph_disk_marker *marker,
                                                   const struct ph_mark_entry *entry) {
    return &marker->progress.classes[entry->size ? ph_class_of(entry->size) : 0];
}
