/*
 * The sweep frees the blocks that the disk marker left unreached. If a page was lost it frees
 * nothing, and lists those orphans under the root lost+found instead.
 *
 * A program that disguises pointers may have freed such a block since the snapshot, and been given
 * it again. So the sweep spares a block that is in the freed set, or that the latest commit does
 * not have live in the same run. A resumed collection has missed some frees, so it also spares the
 * blocks on pages that have changed.
 */
#include "lib/persist/collect/collection.h"

#include "lib/heap/heap.h"
#include "lib/heap/span/flush.h"
#include "lib/persist/heap/counts.h"
#include "lib/persist/heap/roots.h"

#include <string.h>

/* A list node fills a whole page: committing part of a damaged one would hide the damage. */
struct orphans {
    struct orphans *next;
    size_t count;
    void *blocks[PH_PAGE / sizeof(void *) - 2];
};

struct sweep {
    struct ph_collection *collection;
    struct ph_disk_marker *marker;
    size_t first; /* the group's first slice */
    struct ph_view latest;
    size_t checksum_group; /* the group that `checksums` belongs to plus one, or 0 */
    uint64_t checksums[PH_GROUP_DATA_PAGES];
    struct orphans *orphans;
};

/* Sets `has_changed` if any page of a block differs between the snapshot and the latest commit. */
static bool find_change(struct sweep *sweep, size_t offset, size_t size, bool *has_changed) {
    struct ph_disk_marker *marker = sweep->marker;
    for (size_t page = offset / PH_PAGE; !*has_changed && page * PH_PAGE < offset + size; page++) {
        const size_t group = page / PH_GROUP_DATA_PAGES;
        if (sweep->checksum_group != group + 1 &&
            !ph_view_checksums(&sweep->latest, group, sweep->checksums))
            return false;
        sweep->checksum_group = group + 1;
        const uint64_t *old =
            ph_mark_state_at(&marker->state, marker->layout.checksums + page * sizeof *old);
        *has_changed = *old != sweep->checksums[page % PH_GROUP_DATA_PAGES];
    }
    return true;
}

/*
 * Clears the bits in `garbage` of blocks that may have been reused. Orphans on changed pages stay:
 * one that is left off the list would be lost later, while one too many does no harm.
 */
static bool spare_reused(struct sweep *sweep, const struct ph_mark_entry *entry, size_t first,
                         uint64_t *garbage) {
    const struct ph_freed_set *freed = ph_freed_set_of(sweep->collection->heap->space);
    const bool compares = sweep->collection->is_resumed && !sweep->marker->progress.lost_pages;
    const size_t size = ph_disk_block_size(sweep->marker, entry);
    PH_FOR_EACH_BIT (bit, freed || compares ? *garbage : 0) {
        const size_t offset = ph_mark_entry_offset(entry, first + bit);
        /* PHALLOC_GC may have swept a managed block, and given it out with the same bytes. */
        bool is_spared = (freed && ph_freed_set_has(freed, offset)) ||
                         (compares && entry->kind != PH_KIND_MANUAL);
        if (compares && !find_change(sweep, offset, size, &is_spared))
            return false;
        *garbage &= ~(is_spared ? ph_bit(bit) : 0);
    }
    return true;
}

/* Reduces a slice's live bitmap in `marker->group` to the blocks to sweep, and counts them. */
static bool choose(struct sweep *sweep, size_t index) {
    struct ph_disk_marker *marker = sweep->marker;
    struct ph_collection_status *status = &sweep->collection->status;
    const struct ph_mark_entry *entry = ph_disk_run(marker, sweep->first + index);
    const bool agrees = entry && ph_entries_agree(ph_disk_slice(marker, sweep->first + index),
                                                  marker->group.entries[index]);
    uint64_t *chosen = marker->group.live[index];
    const size_t words = entry ? ph_min(entry->words, PH_SPAN_WORDS) : 0;
    for (size_t word = 0; word < words; word++) {
        const uint64_t unreached = ph_disk_marks(marker, entry, word * PH_WORD_BITS)->unreached;
        chosen[word] &= agrees ? unreached : 0;
        if (!spare_reused(sweep, entry, word * PH_WORD_BITS, &chosen[word]))
            return false;
        const size_t size = ph_disk_block_size(marker, entry);
        ph_total_add(&status->spared, ph_count_bits(unreached & ~chosen[word]), size);
        ph_total_add(marker->progress.lost_pages ? &status->adopted : &status->freed,
                     ph_count_bits(chosen[word]), size);
    }
    memset(chosen + words, 0, (PH_SPAN_WORDS - words) * sizeof *chosen);
    return !marker->state.has_failed;
}

static void *block_at(const struct sweep *sweep, size_t index, size_t block) {
    const struct ph_mark_entry *entry = &sweep->marker->entries.items[sweep->first + index];
    return (void *)(sweep->marker->view.base + ph_mark_entry_offset(entry, block));
}

/* Skips a run that another overlaps, or that cannot be restored, which ends all commits anyway. */
static void free_chosen(const struct sweep *sweep, size_t index) {
    struct ph_space *space = sweep->collection->heap->space;
    const uint64_t *chosen = sweep->marker->group.live[index];
    const ph_slice first = (ph_slice)(sweep->first + index);
    uint64_t any = 0;
    for (size_t word = 0; word < PH_SPAN_WORDS; word++)
        any |= chosen[word];
    if (!any || !ph_heap_restore(space, block_at(sweep, index, 0)) ||
        ph_run_first(space, first) != first)
        return;
    if (sweep->marker->group.entries[index].use == PH_SLICE_LARGE)
        ph_heap_free_in(space, block_at(sweep, index, 0));
    else
        ph_span_free_garbage(space, first, chosen);
}

/* Puts the current page of orphans at the front of the list under lost+found. */
static bool link_orphans(struct sweep *sweep) {
    struct ph_persistent *heap = sweep->collection->heap;
    struct ph_view *view = &sweep->marker->view;
    struct orphans *orphans = sweep->orphans;
    sweep->orphans = NULL;
    return !orphans ||
           PH_WITH_PAGER(view, ph_root_get(heap, PH_LOST_AND_FOUND, (void **)&orphans->next) &&
                                   ph_root_set(heap, PH_LOST_AND_FOUND, orphans));
}

static bool adopt(struct sweep *sweep, void *block) {
    if (!sweep->orphans) {
        sweep->orphans =
            ph_heap_allocate_in(sweep->collection->heap->space, PH_PAGE, PH_PAGE, false);
        if (!sweep->orphans)
            return PH_FAIL(sweep->marker->view.error, ENOMEM,
                           "the heap has no room for a list of its orphans");
        memset(sweep->orphans, 0, PH_PAGE);
    }
    struct orphans *orphans = sweep->orphans;
    orphans->blocks[orphans->count++] = block;
    return orphans->count < sizeof orphans->blocks / sizeof block || link_orphans(sweep);
}

static bool adopt_chosen(struct sweep *sweep) {
    for (size_t index = 0; index < PH_GROUP_SLICES; index++)
        for (size_t word = 0; word < PH_SPAN_WORDS; word++)
            PH_FOR_EACH_BIT (bit, sweep->marker->group.live[index][word])
                if (!adopt(sweep, block_at(sweep, index, word * PH_WORD_BITS + bit)))
                    return false;
    return link_orphans(sweep);
}

/* Sweeps a group. All that can fail comes before the first free. */
static bool sweep_group(struct sweep *sweep) {
    struct ph_collection *collection = sweep->collection;
    ph_assert_held(&collection->heap->commit_lock);
    struct ph_disk_marker *marker = sweep->marker;
    const bool adopts = marker->progress.lost_pages;
    if (!ph_view_start(&sweep->latest, marker->view.pager, NULL, &collection->error) ||
        !ph_view_group(&sweep->latest, sweep->first / PH_GROUP_SLICES, &marker->group))
        return false;
    for (size_t index = 0; index < PH_GROUP_SLICES; index++)
        if (!choose(sweep, index))
            return false;
    const bool is_ready =
        adopts ? adopt_chosen(sweep)
               : PH_WITH_PAGER(&marker->view,
                               ph_counts_clear(collection->heap, sweep->first, &marker->group));
    if (!is_ready || !ph_collection_set_status(collection, collection->status))
        return false;
    for (size_t index = 0; !adopts && index < PH_GROUP_SLICES; index++)
        free_chosen(sweep, index);
    collection->unsaved_groups++;
    return true;
}

static bool has_garbage(struct ph_disk_marker *marker, size_t first) {
    for (size_t slice = first; slice < first + PH_GROUP_SLICES; slice++) {
        const struct ph_mark_entry *entry = ph_disk_run(marker, slice);
        for (size_t word = 0; entry && word < entry->words; word++)
            if (ph_disk_marks(marker, entry, word * PH_WORD_BITS)->unreached)
                return true;
    }
    return false;
}

bool ph_collection_sweep(struct ph_collection *collection) {
    struct ph_disk_marker *marker = &collection->marker;
    const size_t first = collection->status.swept_slices;
    collection->status.swept_slices += PH_GROUP_SLICES;
    if (!has_garbage(marker, first))
        return !marker->state.has_failed;
    struct sweep sweep = {.collection = collection, .marker = marker, .first = first};
    ph_view_lock_commits(&marker->view);
    const bool swept = sweep_group(&sweep);
    ph_view_unlock_commits(&marker->view);
    return swept;
}
