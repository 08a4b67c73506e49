#include "lib/persist/collect/collection.h"

#include "lib/heap/space/freed_set.h"
#include "lib/os/core/clock.h"
#include "lib/persist/commit/commit.h"
#include "lib/persist/commit/fork.h"
#include "lib/persist/heap/label.h"
#include "lib/persist/heap/roots.h"
#include "lib/persist/pager/header.h"
#include "lib/persist/pager/history.h"
#include "lib/persist/pager/snapshots.h"

#include <string.h>

enum {
    /* Freeing a whole group logs its tables, an entry for each page, and the pages' checksums. */
    WAL_PAGES_PER_GROUP = PH_GROUP_PAGES + 1 + PH_GROUP_DATA_PAGES / PH_WAL_RECORD_ENTRIES + 1 +
                          PH_GROUP_DATA_PAGES / PH_CHECKSUMS_PER_PAGE + 1,
    /* For the catalog, the roots, and the zeroes that the WAL writes ahead of its end. */
    OTHER_WAL_PAGES = 512,
    /* Bounds the tables and the WAL index that the sweep keeps in memory. */
    GROUPS_PER_COMMIT = 64,
};

bool ph_collection_read_saved(struct ph_view *latest, struct ph_collection_status *status,
                              struct ph_mark_state_header *header) {
    char page[PH_PAGE];
    if (!ph_view_read(latest, ph_page_in(PH_STREAM_TABLES, PH_TABLES_COLLECTION / PH_PAGE), page))
        return false;
    memcpy(status, page + PH_TABLES_COLLECTION % PH_PAGE, sizeof *status);
    return PH_WITH_PAGER(latest, ph_mark_state_find(latest->pager, status->token, header));
}

bool ph_collection_set_status(struct ph_collection *collection,
                              struct ph_collection_status status) {
    struct ph_view *view = &collection->marker.view;
    return PH_WITH_PAGER(view, ph_page_cache_write(&collection->heap->tables, PH_TABLES_COLLECTION,
                                                   &status, sizeof status));
}

static bool commit(struct ph_collection *collection, struct ph_bitset *held) {
    struct ph_view *view = &collection->marker.view;
    ph_view_lock_commits(view);
    const bool committed =
        ph_commit_and_find_roots(collection->heap, PH_COMMIT_EXPLICIT, held, view->error);
    ph_view_unlock_commits(view);
    collection->saved_at = ph_now();
    collection->unsaved_groups = 0;
    return committed;
}

static bool save(struct ph_collection *collection) {
    collection->saved_at = ph_now();
    return ph_disk_marker_save(&collection->marker);
}

static bool cancel(struct ph_collection *collection) {
    struct ph_view *view = &collection->marker.view;
    return PH_WITH_PAGER(view, ph_snapshot_cancel_collection(view->pager)) &&
           ph_collection_set_status(collection, (struct ph_collection_status){0});
}

/* Preallocates the WAL, so that the sweep's commits fit even if the disk fills up meanwhile. */
static bool preallocate_wal(struct ph_collection *collection) {
    struct ph_view *view = &collection->marker.view;
    const size_t pages = view->slices / PH_GROUP_SLICES * WAL_PAGES_PER_GROUP + OTHER_WAL_PAGES;
    return PH_WITH_PAGER(view, ph_pager_preallocate(view->pager, ph_open_wal(&view->pager->header),
                                                    view->pager->session.wal_end + pages));
}

static bool has_snapshot(struct ph_pager *pager, uint64_t number) {
    if (!ph_snapshots_load(pager))
        return false;
    for (size_t index = 0; index < ph_snapshot_count(pager); index++)
        if (ph_snapshot_number(pager, index) == number)
            return true;
    return PH_DAMAGED(&pager->error, "its collector's snapshot is gone");
}

/* Returns whether marking by the `saved` rules keeps every block that the `wanted` rules keep. */
static bool rules_cover(uint64_t saved, uint64_t wanted) {
    return !(wanted & ~saved & PH_RULE_PAST_END) && !(saved & ~wanted & PH_RULE_ALIGNED);
}

/* Sets `is_resumed` if a save can be used. Fails only where starting afresh would fail too. */
static bool try_to_resume(struct ph_collection *collection) {
    struct ph_disk_marker *marker = &collection->marker;
    struct ph_view *view = &marker->view;
    struct ph_collection_status *status = &collection->status;
    struct ph_mark_state_header header = {0};
    if (!ph_collection_read_saved(view, status, &header))
        return ph_view_met_damage(view);
    if (!header.pages)
        return true;
    /* This process may have swept further than the last commit says, so commit and read again. */
    if (!commit(collection, NULL))
        return false;
    if (!ph_collection_read_saved(view, status, &header) ||
        (header.pages &&
         (!ph_disk_marker_resume(marker, header, collection->settings.memory_bytes) ||
          (!ph_disk_marker_is_done(marker) &&
           !PH_WITH_PAGER(view, has_snapshot(view->pager, view->as_of))))))
        return ph_view_met_damage(view);
    const struct ph_peers *peers = collection->settings.peers;
    collection->is_resumed = header.pages && marker->progress.peers == (peers ? peers->count : 0) &&
                             rules_cover(marker->progress.rules, collection->settings.rules) &&
                             status->swept_slices % PH_GROUP_SLICES == 0;
    /* A failure does no harm: the first run preallocated this space too. */
    if (collection->is_resumed)
        preallocate_wal(collection);
    return true;
}

static bool pin_snapshot(struct ph_collection *collection, struct ph_bitset *held) {
    struct ph_view *view = &collection->marker.view;
    ph_assert_held(&collection->heap->commit_lock);
    const struct ph_peers *peers = collection->settings.peers;
    collection->status =
        (struct ph_collection_status){.token = peers ? peers->token : ph_unique_number() | 1};
    collection->heap->writer.has_finished_collection = false;
    if (!cancel(collection) || !ph_collection_set_status(collection, collection->status) ||
        !commit(collection, held) ||
        !PH_WITH_PAGER(view, ph_snapshot_create_for_collector(view->pager)))
        return false;
    view->as_of = view->pager->session.state.transaction;
    view->slices = view->pager->session.state.slices;
    view->salvaged_pages = 0;
    return true;
}

static bool may_collect_alone(struct ph_collection *collection) {
    struct ph_view *view = &collection->marker.view;
    size_t count = 0;
    return PH_WITH_PAGER(view, ph_label_check_alone(view->pager) &&
                                   ph_roots_count(collection->heap, &count)) &&
           (count || PH_FAIL(view->error, ENOENT, PH_NO_ROOTS));
}

/* Pins a snapshot, and starts to mark it. */
static bool start_afresh(struct ph_collection *collection) {
    struct ph_disk_marker *marker = &collection->marker;
    const struct ph_collection_settings settings = collection->settings;
    struct ph_bitset *held = settings.is_online ? &collection->held : NULL;
    ph_view_lock_commits(&marker->view);
    const bool is_pinned = pin_snapshot(collection, held);
    ph_view_unlock_commits(&marker->view);
    const bool is_started =
        is_pinned && ph_disk_marker_start(marker, settings.memory_bytes, settings.rules,
                                          collection->status.token, held, settings.peers);
    ph_bitset_drop(&collection->held);
    /* The program may link held blocks into the heap, so a resumed run needs them saved at once. */
    return is_started && preallocate_wal(collection) && save(collection);
}

/* Runs before the first commit, so that each free is either in that commit or in the freed set. */
static bool track_frees(struct ph_collection *collection) {
    return !collection->settings.is_online ||
           ph_freed_set_start(collection->heap->space, &collection->freed) ||
           ph_error_no_memory(collection->marker.view.error);
}

/* Stops after a failure, and reports that failure even if cancelling fails too. Returns false. */
static bool abandon(struct ph_collection *collection, bool cancels, struct ph_error *error) {
    *error = collection->error;
    if (cancels)
        cancel(collection);
    ph_collection_stop(collection->heap, false);
    return false;
}

/* Returns the heap's collection, stopped and with a view of the latest commit; or NULL. */
static struct ph_collection *prepare(struct ph_persistent *heap, struct ph_error *error) {
    if (!heap->collection &&
        !(heap->collection = ph_map(ph_round_up(sizeof *heap->collection, ph_page_size())))) {
        ph_error_no_memory(error);
        return NULL;
    }
    struct ph_collection *collection = heap->collection;
    ph_commit_lock(heap);
    const bool is_ready =
        ph_become_writer(heap, true, error) &&
        ph_view_start(&collection->marker.view, &heap->pager, NULL, &collection->error);
    ph_commit_unlock(heap);
    if (!is_ready)
        return NULL;
    ph_collection_stop(heap, false);
    collection->heap = collection->marker.view.heap = heap;
    collection->is_resumed = collection->is_sweeping = false;
    collection->error.code = 0;
    return collection;
}

bool ph_collection_begin(struct ph_persistent *heap, struct ph_collection_settings settings,
                         struct ph_error *error) {
    struct ph_collection *collection = prepare(heap, error);
    if (!collection)
        return false;
    collection->settings = settings;
    heap->writer.is_collecting = true;
    const struct ph_peers *peers = settings.peers;
    if ((!peers && !may_collect_alone(collection)) || !track_frees(collection) ||
        ((!peers || !peers->token) && !try_to_resume(collection)))
        return abandon(collection, false, error);
    if (peers && !peers->token && !collection->is_resumed) {
        ph_collection_stop(heap, false);
        return true;
    }
    return collection->is_resumed || start_afresh(collection) || abandon(collection, true, error);
}

/* The sweep reads the mark state once and in order, so the smallest budget will do. */
static bool start_sweep(struct ph_collection *collection) {
    struct ph_disk_marker *marker = &collection->marker;
    struct ph_view *view = &marker->view;
    ph_read_cache_end(&marker->cache);
    return collection->is_sweeping = ph_mark_state_set_budget(&marker->state, 0) &&
                                     PH_WITH_PAGER(view, ph_snapshot_drop_collectors(view->pager));
}

static bool is_save_due(const struct ph_collection *collection) {
    return ph_now() - collection->saved_at >= collection->settings.save_interval;
}

static bool commit_sweep(struct ph_collection *collection) {
    /* Only a running program knows when its heap is fit to be committed. */
    PH_ASSERT(!collection->settings.is_online);
    if (!commit(collection, NULL))
        return false;
    ph_page_cache_clear(&collection->heap->tables);
    ph_page_cache_clear(&collection->heap->counts);
    return true;
}

static bool finish(struct ph_collection *collection) {
    struct ph_view *view = &collection->marker.view;
    ph_view_lock_commits(view);
    const bool is_written = ph_collection_set_status(collection, (struct ph_collection_status){0});
    collection->heap->writer.has_finished_collection = is_written;
    ph_view_unlock_commits(view);
    if (!is_written || (!collection->settings.is_online && !commit_sweep(collection)))
        return false;
    ph_disk_marker_shrink(&collection->marker);
    ph_freed_set_end(collection->heap->space);
    collection->heap->writer.is_collecting = false;
    return collection->is_complete = true;
}

static bool step(struct ph_collection *collection) {
    struct ph_disk_marker *marker = &collection->marker;
    if (!ph_disk_marker_is_done(marker)) {
        if (!ph_disk_marker_step(marker, collection->settings.step_effort))
            return false;
        return ph_disk_marker_is_done(marker) || is_save_due(collection) ? save(collection) : true;
    }
    if (!collection->is_sweeping)
        return start_sweep(collection);
    if (collection->status.swept_slices >= marker->progress.slices)
        return finish(collection);
    if (!ph_collection_sweep(collection))
        return false;
    const bool commits =
        !collection->settings.is_online &&
        (collection->unsaved_groups >= GROUPS_PER_COMMIT || is_save_due(collection));
    return !commits ||
           (ph_collection_set_status(collection, collection->status) && commit_sweep(collection));
}

bool ph_collection_step(struct ph_persistent *heap, struct ph_error *error) {
    struct ph_collection *collection = heap->collection;
    return step(collection) ||
           abandon(collection, ph_view_met_damage(&collection->marker.view), error);
}

void ph_collection_stop(struct ph_persistent *heap, bool saves) {
    struct ph_collection *collection = heap->collection;
    if (!collection)
        return;
    if (saves && heap->writer.is_collecting && !ph_disk_marker_is_done(&collection->marker))
        save(collection);
    ph_disk_marker_end(&collection->marker);
    ph_bitset_drop(&collection->held);
    ph_freed_set_end(heap->space);
    heap->writer.is_collecting = collection->is_complete = false;
}

bool ph_collection_cancel(struct ph_persistent *heap, struct ph_error *error) {
    struct ph_collection *collection = prepare(heap, error);
    return collection && (!collection->marker.view.slices || cancel(collection) ||
                          abandon(collection, false, error));
}
