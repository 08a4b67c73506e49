#include "lib/persist/collect/collection.h"

#include "lib/heap/space/freed_set.h"
#include "lib/os/core/clock.h"
#include "lib/persist/commit/commit.h"
#include "lib/persist/commit/fork.h"
#include "lib/persist/commit/process_roots.h"
#include "lib/persist/heap/roots.h"
#include "lib/persist/pager/header.h"
#include "lib/persist/pager/history.h"
#include "lib/persist/pager/snapshots.h"

#include <string.h>

enum {
    /*
     * Freeing a whole group logs its tables, an entry for each of its pages, and their checksums.
     */
    LOG_PAGES_PER_GROUP = PH_GROUP_PAGES + 1 + PH_GROUP_DATA_PAGES / PH_WAL_RECORD_ENTRIES + 1 +
                          PH_GROUP_DATA_PAGES / PH_CHECKSUMS_PER_PAGE + 1,
    /* For the catalog, the roots, and the zeroes that the log lays down ahead of itself. */
    OTHER_LOG_PAGES = 512,
    /* Bounds the tables and the index of the log that the sweep has in memory. */
    GROUPS_PER_COMMIT = 64,
};

bool ph_collection_read_saved(struct ph_view *latest, struct ph_collection_status *record,
                              struct ph_mark_state_header *head) {
    char page[PH_PAGE];
    if (!ph_view_read(latest, ph_page_in(PH_STREAM_TABLES, PH_TABLES_COLLECTION / PH_PAGE), page))
        return false;
    memcpy(record, page + PH_TABLES_COLLECTION % PH_PAGE, sizeof *record);
    return ph_mark_state_find(latest, record->token, head);
}

static bool set_record(struct ph_collection *collection, struct ph_collection_status record) {
    struct ph_view *view = &collection->marker.view;
    return ph_view_leave(view, ph_view_enter(view) && ph_page_cache_write(&collection->heap->tables,
                                                                          PH_TABLES_COLLECTION,
                                                                          &record, sizeof record));
}

bool ph_collection_stage_record(struct ph_collection *collection) {
    return set_record(collection, collection->record);
}

/* `job` may be NULL. It runs in the commit's pause. */
static bool commit(struct ph_collection *collection, ph_commit_pause_job *job) {
    struct ph_view *view = &collection->marker.view;
    ph_view_lock_commits(view);
    const bool committed = ph_commit_with_job(collection->heap, job, collection, &view->error);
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
    return ph_view_leave(view, ph_view_enter(view) && ph_snapshot_cancel_collection(view->pager)) &&
           set_record(collection, (struct ph_collection_status){0});
}

/* So that the sweep's commits fit on a disk that has filled up since. */
static bool set_log_aside(struct ph_collection *collection) {
    struct ph_view *view = &collection->marker.view;
    const size_t pages = view->slices / PH_GROUP_SLICES * LOG_PAGES_PER_GROUP + OTHER_LOG_PAGES;
    return ph_view_leave(view, ph_view_enter(view) &&
                                   ph_pager_preallocate(view->pager, PH_STREAM_WAL,
                                                        view->pager->session.wal_end + pages));
}

static bool has_snapshot(struct ph_view *view) {
    bool found = ph_view_enter(view) && ph_snapshots_load(view->pager);
    size_t index = 0;
    while (found && index < ph_snapshot_count(view->pager) &&
           ph_snapshot_number(view->pager, index) != view->as_of)
        index++;
    found = found && (index < ph_snapshot_count(view->pager) ||
                      PH_DAMAGED(view->pager, "its collector's snapshot is gone"));
    return ph_view_leave(view, found);
}

/* False only for a failure that starting afresh would not mend. */
static bool try_to_resume(struct ph_collection *collection) {
    struct ph_disk_marker *marker = &collection->marker;
    struct ph_view *view = &marker->view;
    const struct ph_collection_status *record = &collection->record;
    struct ph_mark_state_header head;
    if (!ph_collection_read_saved(view, &collection->record, &head))
        return ph_view_met_damage(view);
    if (!head.pages)
        return true;
    /* What it has swept in memory counts too, so the record is read again after the commit. */
    if (!commit(collection, NULL))
        return false;
    if (!ph_collection_read_saved(view, &collection->record, &head) ||
        (head.pages && (!ph_disk_marker_resume(marker, head, collection->settings.memory_bytes) ||
                        (!ph_disk_marker_is_done(marker) && !has_snapshot(view)))))
        return ph_view_met_damage(view);
    collection->is_resumed = head.pages &&
                             ph_rules_cover(marker->progress.rules, collection->settings.rules) &&
                             record->swept_slices % PH_GROUP_SLICES == 0;
    /* The disk may be full by now, and then has the space that was set aside the first time. */
    if (collection->is_resumed)
        set_log_aside(collection);
    return true;
}

static bool find_process_roots(struct ph_commit_pause *pause, void *collection) {
    return ph_find_process_roots(pause, &((struct ph_collection *)collection)->held);
}

/* With the commit lock. */
static bool pin_snapshot(struct ph_collection *collection) {
    struct ph_view *view = &collection->marker.view;
    collection->record = (struct ph_collection_status){.token = ph_unique_number() | 1};
    collection->heap->writer.has_finished_collection = false;
    if (!cancel(collection) || !ph_collection_stage_record(collection) ||
        !commit(collection, collection->settings.is_online ? find_process_roots : NULL) ||
        !ph_view_leave(view, ph_view_enter(view) && ph_snapshot_create_for_collector(view->pager)))
        return false;
    view->as_of = view->pager->session.state.transaction;
    view->slices = view->pager->session.state.slices;
    view->salvaged_pages = 0;
    return true;
}

static bool has_roots(struct ph_collection *collection) {
    struct ph_view *view = &collection->marker.view;
    size_t count = 0;
    return ph_view_leave(view, ph_view_enter(view) && ph_roots_count(collection->heap, &count)) &&
           (count || PH_FAIL(&view->error, ENOENT, PH_NO_ROOTS));
}

/* The first save has the held blocks, which the program may since have linked in for good. */
static bool start_tour(struct ph_collection *collection) {
    const struct ph_disk_marker_settings settings = {
        .memory_bytes = collection->settings.memory_bytes,
        .token = collection->record.token,
        .rules = collection->settings.rules,
        .held = collection->settings.is_online ? &collection->held : NULL,
    };
    const bool is_started = ph_disk_marker_start(&collection->marker, settings);
    ph_bitset_drop(&collection->held);
    return is_started && set_log_aside(collection) && save(collection);
}

/* Before the commit, so that each free is in that or else is noted. */
static bool start_watch(struct ph_collection *collection) {
    return !collection->settings.is_online ||
           ph_freed_set_start(collection->heap->space, &collection->watch) ||
           ph_view_fail_no_memory(&collection->marker.view);
}

/* Keeps the first trouble. */
static bool give_up(struct ph_collection *collection, bool cancels, struct ph_error *error) {
    *error = collection->marker.view.error;
    if (cancels)
        cancel(collection);
    ph_collection_stop(collection->heap, false);
    return false;
}

/* Without its tour, and with a view of the latest commit. */
static struct ph_collection *prepare(struct ph_persistent *heap, struct ph_error *error) {
    ph_commit_lock(heap);
    const bool is_writer = ph_become_writer(heap, true, error);
    const size_t slices = heap->pager.session.state.slices;
    ph_commit_unlock(heap);
    if (!is_writer)
        return NULL;
    if (!heap->collection &&
        !(heap->collection = ph_map(ph_round_up(sizeof *heap->collection, ph_page_size())))) {
        ph_error_no_memory(error);
        return NULL;
    }
    struct ph_collection *collection = heap->collection;
    ph_collection_stop(heap, false);
    collection->heap = heap;
    collection->is_resumed = collection->is_sweeping = false;
    collection->marker.view = (struct ph_view){.pager = &heap->pager,
                                               .heap = heap,
                                               .as_of = PH_LATEST,
                                               .slices = slices,
                                               .base = ph_base(heap->space)};
    return collection;
}

bool ph_collection_begin(struct ph_persistent *heap, struct ph_collection_settings settings,
                         struct ph_error *error) {
    struct ph_collection *collection = prepare(heap, error);
    if (!collection)
        return false;
    collection->settings = settings;
    heap->writer.is_collecting = true;
    if (!has_roots(collection) || !start_watch(collection) || !try_to_resume(collection))
        return give_up(collection, false, error);
    if (collection->is_resumed)
        return true;
    ph_view_lock_commits(&collection->marker.view);
    const bool is_pinned = pin_snapshot(collection);
    ph_view_unlock_commits(&collection->marker.view);
    return (is_pinned && start_tour(collection)) || give_up(collection, true, error);
}

/* The sweep reads the work once, in order, and so needs next to no memory for it. */
static bool start_sweep(struct ph_collection *collection) {
    struct ph_disk_marker *marker = &collection->marker;
    struct ph_view *view = &marker->view;
    ph_read_cache_end(&marker->window);
    return collection->is_sweeping =
               ph_mark_state_set_budget(&marker->work, 0) &&
               ph_view_leave(view, ph_view_enter(view) && ph_snapshot_drop_collectors(view->pager));
}

static bool is_save_due(const struct ph_collection *collection) {
    return ph_now() - collection->saved_at >= collection->settings.save_interval;
}

/* Never beside a program, which alone knows when its heap is fit to be committed. */
static bool commit_sweep(struct ph_collection *collection) {
    if (!commit(collection, NULL))
        return false;
    ph_page_cache_clear(&collection->heap->tables);
    ph_page_cache_clear(&collection->heap->counts);
    return true;
}

static bool finish(struct ph_collection *collection) {
    struct ph_view *view = &collection->marker.view;
    ph_view_lock_commits(view);
    const bool is_noted = set_record(collection, (struct ph_collection_status){0});
    collection->heap->writer.has_finished_collection = is_noted;
    ph_view_unlock_commits(view);
    if (!is_noted || (!collection->settings.is_online && !commit_sweep(collection)))
        return false;
    ph_disk_marker_shrink(&collection->marker);
    ph_freed_set_end(collection->heap->space);
    collection->heap->writer.is_collecting = false;
    return collection->is_complete = true;
}

static bool step(struct ph_collection *collection) {
    struct ph_disk_marker *marker = &collection->marker;
    if (!ph_disk_marker_is_done(marker))
        return ph_disk_marker_step(marker, collection->settings.step_effort) &&
               ((!ph_disk_marker_is_done(marker) && !is_save_due(collection)) || save(collection));
    if (!collection->is_sweeping)
        return start_sweep(collection);
    if (collection->record.swept_slices >= marker->progress.slices)
        return finish(collection);
    return ph_collection_sweep(collection) &&
           (collection->settings.is_online ||
            (collection->unsaved_groups < GROUPS_PER_COMMIT && !is_save_due(collection)) ||
            (ph_collection_stage_record(collection) && commit_sweep(collection)));
}

bool ph_collection_step(struct ph_persistent *heap, struct ph_error *error) {
    struct ph_collection *collection = heap->collection;
    return step(collection) ||
           give_up(collection, ph_view_met_damage(&collection->marker.view), error);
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
                          give_up(collection, false, error));
}
