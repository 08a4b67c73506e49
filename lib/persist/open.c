#include "lib/persist/open.h"

#include "lib/heap/span/arena.h"
#include "lib/heap/thread/route.h"
#include "lib/os/core/clock.h"
#include "lib/persist/commit/commit.h"
#include "lib/persist/commit/damage.h"
#include "lib/persist/commit/fork.h"
#include "lib/persist/commit/schedule.h"
#include "lib/persist/heap/counts.h"
#include "lib/persist/heap/holes.h"
#include "lib/persist/heap/label.h"
#include "lib/persist/heap/placement.h"
#include "lib/persist/heap/roots.h"
#include "lib/persist/heap/tables.h"
#include "lib/persist/pager/checkpoint.h"
#include "lib/persist/pager/snapshots.h"

/* A writer that was killed keeps its lock until its helper processes have noticed. */
static bool open_with_retries(struct ph_pager *pager, const char *path,
                              const struct ph_open_settings *settings) {
    for (const uint64_t start = ph_now(); !ph_pager_open(pager, path, !settings->read_only);) {
        if (pager->error.code != EBUSY || ph_now() - start >= settings->lock_timeout)
            return false;
        ph_pager_close(pager);
        ph_sleep_for(PH_MILLISECOND);
    }
    return true;
}

/* Another process may create the file at the same moment. */
static bool open_or_create(struct ph_pager *pager, const char *path,
                           const struct ph_open_settings *settings) {
    if (settings->presence != PH_OPEN_NEW) {
        if (open_with_retries(pager, path, settings))
            return true;
        if (pager->error.code != ENOENT || settings->presence == PH_OPEN_EXISTING)
            return false;
    }
    return (ph_placement_create(pager, path, settings->address) ||
            (pager->error.code == EEXIST && settings->presence != PH_OPEN_NEW)) &&
           ph_pager_open(pager, path, true);
}

/* Empties a file that has no roots, since this run could not find anything in it. */
static bool prepare_for_program(struct ph_persistent *heap) {
    const struct ph_root *first = ph_page_cache_read(&heap->tables, 0);
    return first && ph_label_check_alone(&heap->pager) &&
           (first->name[0] || ph_commit_empty_heap(heap));
}

/* Reads and checks all tables. */
static bool restore_all(struct ph_persistent *heap) {
    size_t roots;
    return ph_tables_restore_all(heap) && ph_roots_count(heap, &roots);
}

static bool verify(struct ph_persistent *heap) {
    return ph_pager_verify(&heap->pager) && restore_all(heap);
}

/*
 * Tries to checkpoint what the last writer left. With a reader or a full disk, the WAL just stays.
 * A copy-on-write disk can be too full even for a header or a sync; the heap can then only be read.
 */
static bool recover(struct ph_persistent *heap) {
    const int code = ph_checkpoint(&heap->pager) ? 0 : heap->pager.session.failure_code;
    if (code)
        return code == ENOSPC || code == EDQUOT;
    ph_holes_punch(heap);
    return true;
}

static bool load(struct ph_persistent *heap, const char *path,
                 const struct ph_open_settings *settings) {
    struct ph_pager *pager = &heap->pager;
    if (!open_or_create(pager, path, settings) ||
        (ph_backs_malloc(heap) && !prepare_for_program(heap)))
        return false;
    heap->avoids_holes = ph_file_fills_touched_holes(&pager->file);
    struct ph_file_state state = pager->session.state;
    if ((settings->snapshot && !ph_snapshot_select(pager, settings->snapshot, &state)) ||
        !ph_placement_map_heap(heap, state.slices) || (settings->verifies && !verify(heap)))
        return false;
    if ((!settings->read_only && state.slices && !recover(heap)) ||
        !ph_holes_cover(heap, PH_UNIT_PAGES, state.slices * PH_UNIT_PAGES) ||
        !ph_placement_overlay(heap, state.slices))
        return false;
    ph_counts_start(heap);
    if (settings->read_only && state.slices)
        ph_forbid_writes(ph_slice_address(heap->space, 1), ph_slice_bytes(state.slices - 1));
    return !ph_backs_malloc(heap) || restore_all(heap);
}

static struct ph_persistent *find_unused(bool backs_malloc, struct ph_error *error) {
    struct ph_persistent *heap = ph_persistent_heaps;
    while (heap && (heap->is_open || ph_backs_malloc(heap)))
        heap = heap->next;
    if (!heap && (heap = ph_map(ph_round_up(sizeof *heap, ph_page_size())))) {
        heap->space = backs_malloc ? &ph_primary_space : &heap->own_space;
        if (!backs_malloc && !ph_secondary_register(heap->space)) {
            ph_unmap(heap, ph_round_up(sizeof *heap, ph_page_size()));
            (void)PH_FAIL(error, EMFILE, "a process can have only %d heaps open",
                          PH_MAX_SECONDARY_SPACES);
            return NULL;
        }
        ph_lock_init(&heap->collection_gate, PH_RANK_COLLECTION);
        ph_lock_init(&heap->collection_lock, PH_RANK_COLLECTION);
        ph_lock_init(&heap->commit_gate, PH_RANK_COMMIT);
        ph_lock_init(&heap->commit_lock, PH_RANK_COMMIT);
        heap->number = heap->space->number;
        heap->next = ph_persistent_heaps;
        ph_persistent_heaps = heap;
    }
    if (heap && ph_ensure_arena(&heap->backing.abandoned_arena, heap->space, PH_KIND_MANUAL,
                                &ph_abandoned_role))
        return heap;
    ph_error_no_memory(error);
    return NULL;
}

static void unload(struct ph_persistent *heap) {
    ph_assert_held(&ph_heap_files_lock);
    ph_lock(&ph_collector_lock); /* it guards the list of write trackers, and excludes cycles */
    ph_lock_allocator();
    if (heap->space->backing == &heap->backing) {
        ph_forget_caches(heap->space);
        ph_space_detach(heap->space);
    }
    ph_write_tracker_close(&heap->tracker);
    ph_child_liveness_close(&heap->writer.children);
    ph_child_liveness_remove(&heap->writer.liveness_mapping);
    ph_pager_close(&heap->pager);
    ph_unlock_allocator();
    ph_unlock(&ph_collector_lock);
    ph_page_cache_clear(&heap->tables);
    ph_page_cache_clear(&heap->counts);
    ph_bitset_drop(&heap->restored);
    ph_bitset_drop(&heap->pending);
    ph_bitset_drop(&heap->cow_pages);
    ph_bitset_drop(&heap->base_verified);
    ph_bitset_drop(&heap->chosen);
    ph_bitset_drop(&heap->changed_slices);
    ph_vector_free(&heap->cached_blocks);
    ph_vector_free(&heap->staged_pages);
    ph_vector_free(&heap->staged_tables);
    ph_vector_free(&heap->mappings);
    heap->is_open = false;
}

/* A released page shows the file's bytes again. One that is locked keeps its own, which will do. */
static bool release_file_pages(void *address, size_t size) {
    ph_release_pages(address, size);
    return true;
}

static void reset(struct ph_persistent *heap, const struct ph_open_settings *settings) {
    heap->backing = (struct ph_backing){
        .map = ph_map_unreserved_at,
        .release = release_file_pages,
        .may_take = ph_persistent_may_allocate,
        .before_copy = ph_note_source_pages,
        .restore_at = ph_tables_restore_at,
        .restore_more = ph_tables_restore_more,
        .abandoned_arena = heap->backing.abandoned_arena,
        .read_only = settings->read_only,
    };
    heap->pager.lock = NULL; /* while nobody else can use it */
    ph_page_cache_init(&heap->tables, &heap->pager, PH_STREAM_TABLES);
    ph_page_cache_init(&heap->counts, &heap->pager, PH_STREAM_COUNTS);
    heap->poison.code = 0;
    heap->is_between_commits = false;
    heap->next_group = heap->stored_groups = 0;
    heap->writer = (struct ph_writer_state){.settings = *settings};
}

struct ph_persistent *ph_persistent_open(const char *path, const struct ph_open_settings *settings,
                                         bool backs_malloc, struct ph_error *error) {
    ph_lock(&ph_heap_files_lock);
    ph_hooks.forking = ph_persistent_fork;
    struct ph_persistent *heap = find_unused(backs_malloc, error);
    if (heap) {
        reset(heap, settings);
        heap->is_open = load(heap, path, settings);
        heap->pager.lock = &heap->backing.abandoned_arena->lock;
    }
    if (heap && !heap->is_open) {
        *error = heap->pager.error;
        unload(heap);
        heap = NULL;
    }
    ph_unlock(&ph_heap_files_lock);
    return heap;
}

bool ph_persistent_close(struct ph_persistent *heap, bool commits, struct ph_error *error) {
    bool committed = true;
    ph_commit_lock(heap);
    if (commits && !heap->backing.read_only)
        committed = ph_commit(heap, PH_COMMIT_EXPLICIT, error);
    if (!heap->writer.is_inherited)
        ph_final_checkpoint(heap);
    ph_commit_unlock(heap);
    ph_lock(&ph_heap_files_lock);
    unload(heap);
    ph_unlock(&ph_heap_files_lock);
    return committed;
}

bool ph_persistent_verify(struct ph_persistent *heap, struct ph_error *error) {
    ph_commit_lock(heap);
    const bool valid = PH_WITH_HEAP_PAGER(heap, error, verify(heap));
    ph_commit_unlock(heap);
    return valid;
}

bool ph_persistent_restore(const char *path, const char *which, struct ph_error *error) {
    static struct ph_pager pager;
    ph_lock(&ph_heap_files_lock);
    const bool restored = ph_pager_open(&pager, path, true) && ph_snapshot_restore(&pager, which);
    if (!restored)
        *error = pager.error;
    else
        ph_checkpoint_and_shrink(&pager);
    ph_pager_close(&pager);
    ph_unlock(&ph_heap_files_lock);
    return restored;
}
