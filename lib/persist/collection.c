#include "lib/persist/collection.h"

#include "lib/heap/watch.h"
#include "lib/os/clock.h"
#include "lib/persist/commit.h"
#include "lib/persist/header.h"
#include "lib/persist/heirs.h"
#include "lib/persist/history.h"
#include "lib/persist/roots.h"
#include "lib/persist/snapshots.h"
#include "lib/persist/witness.h"

#include <string.h>

enum {
    /*
     * Freeing a whole group logs its tables, an entry for each of its pages, and their checksums.
     */
    LOG_PAGES_PER_GROUP = PH_GROUP_PAGES + 1 + PH_GROUP_DATA_PAGES / PH_RECORD_ENTRIES + 1 +
                          PH_GROUP_DATA_PAGES / PH_PAGE_SUMS + 1,
    /* For the catalog, the roots, and the zeroes that the log lays down ahead of itself. */
    OTHER_LOG_PAGES = 512,
    /* Bounds the tables and the index of the log that the sweep has in memory. */
    GROUPS_PER_COMMIT = 64,
};

bool ph_collection_look(struct ph_view *latest, struct ph_collection_record *record,
                        struct ph_work_head *head) {
    char page[PH_PAGE];
    if (!ph_view_read(latest, ph_page_in(PH_STREAM_TABLES, PH_TABLES_COLLECTION / PH_PAGE), page))
        return false;
    memcpy(record, page + PH_TABLES_COLLECTION % PH_PAGE, sizeof *record);
    return ph_work_find(latest, record->token, head);
}

static bool set_record(struct ph_collection *collection, struct ph_collection_record record) {
    struct ph_view *view = &collection->tour.view;
    return ph_view_leave(view, ph_view_enter(view) &&
                                   ph_sheets_set(view->store, &collection->heap->tables,
                                                 PH_TABLES_COLLECTION, &record, sizeof record));
}

bool ph_collection_note(struct ph_collection *collection) {
    return set_record(collection, collection->record);
}

static bool commit(struct ph_collection *collection) {
    struct ph_view *view = &collection->tour.view;
    ph_view_hold(view);
    const bool committed = ph_commit(collection->heap, PH_COMMIT_ASKED, &view->trouble);
    ph_view_let_go(view);
    collection->saved_at = ph_now();
    collection->unsaved_groups = 0;
    return committed;
}

static bool save(struct ph_collection *collection) {
    collection->saved_at = ph_now();
    return ph_tour_save(&collection->tour);
}

static bool cancel(struct ph_collection *collection) {
    struct ph_view *view = &collection->tour.view;
    return ph_view_leave(view, ph_view_enter(view) && ph_snapshot_cancel_collection(view->store)) &&
           set_record(collection, (struct ph_collection_record){0});
}

/* So that the sweep's commits fit on a disk that has filled up since. */
static bool set_log_aside(struct ph_collection *collection) {
    struct ph_view *view = &collection->tour.view;
    const size_t pages = view->slots / PH_GROUP_SLOTS * LOG_PAGES_PER_GROUP + OTHER_LOG_PAGES;
    return ph_view_leave(view, ph_view_enter(view) &&
                                   ph_header_set_aside(view->store, PH_STREAM_LOG,
                                                       view->store->session.log_end + pages));
}

static bool has_snapshot(struct ph_view *view) {
    bool found = ph_view_enter(view) && ph_snapshots_load(view->store);
    size_t index = 0;
    while (found && index < ph_snapshot_count(view->store) &&
           ph_snapshot_number(view->store, index) != view->as_of)
        index++;
    found = found && (index < ph_snapshot_count(view->store) ||
                      PH_DAMAGED(view->store, "its collector's snapshot is gone"));
    return ph_view_leave(view, found);
}

/* False only for a failure that starting afresh would not mend. */
static bool try_to_resume(struct ph_collection *collection) {
    struct ph_tour *tour = &collection->tour;
    struct ph_view *view = &tour->view;
    const struct ph_collection_record *record = &collection->record;
    struct ph_work_head head;
    if (!ph_collection_look(view, &collection->record, &head))
        return ph_view_met_damage(view);
    if (!head.pages)
        return true;
    /* What it has swept in memory counts too, so the record is read again after the commit. */
    if (!commit(collection))
        return false;
    if (!ph_collection_look(view, &collection->record, &head) ||
        (head.pages && (!ph_tour_resume(tour, head, collection->settings.memory_bytes) ||
                        (!ph_tour_is_done(tour) && !has_snapshot(view)))))
        return ph_view_met_damage(view);
    collection->is_resumed = head.pages &&
                             ph_rules_cover(tour->progress.rules, collection->settings.rules) &&
                             record->swept_slots % PH_GROUP_SLOTS == 0;
    /* The disk may be full by now, and then has the space that was set aside the first time. */
    if (collection->is_resumed)
        set_log_aside(collection);
    return true;
}

static bool witness(struct ph_stillness *stillness) {
    return ph_witness(stillness, &stillness->heap->collection->held);
}

static bool commit_with_witness(struct ph_collection *collection) {
    struct ph_life *life = &collection->heap->life;
    life->witness = collection->settings.is_beside_program ? witness : NULL;
    const bool committed = commit(collection);
    life->witness = NULL;
    return committed;
}

/* With the commit lock. */
static bool pin_snapshot(struct ph_collection *collection) {
    struct ph_view *view = &collection->tour.view;
    collection->record = (struct ph_collection_record){.token = ph_unique_number() | 1};
    collection->heap->life.has_spent_work = false;
    if (!cancel(collection) || !ph_collection_note(collection) ||
        !commit_with_witness(collection) ||
        !ph_view_leave(view, ph_view_enter(view) && ph_snapshot_keep_for_collector(view->store)))
        return false;
    view->as_of = view->store->session.state.transaction;
    view->slots = view->store->session.state.slots;
    view->salvaged_pages = 0;
    return true;
}

static bool has_roots(struct ph_collection *collection) {
    struct ph_view *view = &collection->tour.view;
    size_t count = 0;
    return ph_view_leave(view, ph_view_enter(view) && ph_roots_count(collection->heap, &count)) &&
           (count || PH_FAIL(&view->trouble, ENOENT, PH_NO_ROOTS));
}

/* The first save has the held blocks, which the program may since have linked in for good. */
static bool start_tour(struct ph_collection *collection) {
    const struct ph_tour_settings settings = {
        .memory_bytes = collection->settings.memory_bytes,
        .token = collection->record.token,
        .rules = collection->settings.rules,
        .held = collection->settings.is_beside_program ? &collection->held : NULL,
    };
    const bool is_started = ph_tour_start(&collection->tour, settings);
    ph_bits_drop(&collection->held);
    return is_started && set_log_aside(collection) && save(collection);
}

/* Before the commit, so that each free is in that or else is noted. */
static bool start_watch(struct ph_collection *collection) {
    return !collection->settings.is_beside_program ||
           ph_watch_start(collection->heap->space, &collection->watch) ||
           ph_view_lacks_memory(&collection->tour.view);
}

/* Keeps the first trouble. */
static bool give_up(struct ph_collection *collection, bool cancels, struct ph_trouble *trouble) {
    *trouble = collection->tour.view.trouble;
    if (cancels)
        cancel(collection);
    ph_collection_stop(collection->heap, false);
    return false;
}

/* Without its tour, and with a view of the latest commit. */
static struct ph_collection *prepare(struct ph_persistent *heap, struct ph_trouble *trouble) {
    ph_commit_lock(heap);
    const bool is_writer = ph_heir_claim(heap, true, trouble);
    const size_t slots = heap->store.session.state.slots;
    ph_commit_unlock(heap);
    if (!is_writer)
        return NULL;
    if (!heap->collection &&
        !(heap->collection = ph_map(ph_round_up(sizeof *heap->collection, ph_page_size())))) {
        ph_trouble_no_memory(trouble);
        return NULL;
    }
    struct ph_collection *collection = heap->collection;
    ph_collection_stop(heap, false);
    collection->heap = heap;
    collection->is_resumed = collection->is_sweeping = false;
    collection->tour.view = (struct ph_view){.store = &heap->store,
                                             .heap = heap,
                                             .as_of = PH_LATEST,
                                             .slots = slots,
                                             .base = ph_base(heap->space)};
    return collection;
}

bool ph_collection_begin(struct ph_persistent *heap, struct ph_collection_settings settings,
                         struct ph_trouble *trouble) {
    struct ph_collection *collection = prepare(heap, trouble);
    if (!collection)
        return false;
    collection->settings = settings;
    heap->life.is_collecting = true;
    if (!has_roots(collection) || !start_watch(collection) || !try_to_resume(collection))
        return give_up(collection, false, trouble);
    if (collection->is_resumed)
        return true;
    ph_view_hold(&collection->tour.view);
    const bool is_pinned = pin_snapshot(collection);
    ph_view_let_go(&collection->tour.view);
    return (is_pinned && start_tour(collection)) || give_up(collection, true, trouble);
}

/* The sweep reads the work once, in order, and so needs next to no memory for it. */
static bool start_sweep(struct ph_collection *collection) {
    struct ph_tour *tour = &collection->tour;
    struct ph_view *view = &tour->view;
    ph_window_end(&tour->window);
    return collection->is_sweeping =
               ph_work_budget(&tour->work, 0) &&
               ph_view_leave(view, ph_view_enter(view) && ph_snapshot_drop_collectors(view->store));
}

static bool is_save_due(const struct ph_collection *collection) {
    return ph_now() - collection->saved_at >= collection->settings.save_interval;
}

/* Never beside a program, which alone knows when its heap is fit to be committed. */
static bool commit_sweep(struct ph_collection *collection) {
    if (!commit(collection))
        return false;
    ph_sheets_forget(&collection->heap->tables);
    ph_sheets_forget(&collection->heap->counts);
    return true;
}

static bool finish(struct ph_collection *collection) {
    struct ph_view *view = &collection->tour.view;
    ph_view_hold(view);
    const bool is_noted = set_record(collection, (struct ph_collection_record){0});
    collection->heap->life.has_spent_work = is_noted;
    ph_view_let_go(view);
    if (!is_noted || (!collection->settings.is_beside_program && !commit_sweep(collection)))
        return false;
    ph_tour_retire(&collection->tour);
    ph_watch_end(collection->heap->space);
    collection->heap->life.is_collecting = false;
    return collection->is_complete = true;
}

static bool step(struct ph_collection *collection) {
    struct ph_tour *tour = &collection->tour;
    if (!ph_tour_is_done(tour))
        return ph_tour_step(tour, collection->settings.step_effort) &&
               ((!ph_tour_is_done(tour) && !is_save_due(collection)) || save(collection));
    if (!collection->is_sweeping)
        return start_sweep(collection);
    if (collection->record.swept_slots >= tour->progress.slots)
        return finish(collection);
    return ph_collection_sweep(collection) &&
           (collection->settings.is_beside_program ||
            (collection->unsaved_groups < GROUPS_PER_COMMIT && !is_save_due(collection)) ||
            (ph_collection_note(collection) && commit_sweep(collection)));
}

bool ph_collection_step(struct ph_persistent *heap, struct ph_trouble *trouble) {
    struct ph_collection *collection = heap->collection;
    return step(collection) ||
           give_up(collection, ph_view_met_damage(&collection->tour.view), trouble);
}

void ph_collection_stop(struct ph_persistent *heap, bool saves) {
    struct ph_collection *collection = heap->collection;
    if (!collection)
        return;
    if (saves && heap->life.is_collecting && !ph_tour_is_done(&collection->tour))
        save(collection);
    ph_tour_end(&collection->tour);
    ph_bits_drop(&collection->held);
    ph_watch_end(heap->space);
    heap->life.is_collecting = collection->is_complete = false;
}

bool ph_collection_cancel(struct ph_persistent *heap, struct ph_trouble *trouble) {
    struct ph_collection *collection = prepare(heap, trouble);
    return collection && (!collection->tour.view.slots || cancel(collection) ||
                          give_up(collection, false, trouble));
}
