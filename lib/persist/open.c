/* Opens and closes a persistent heap. Opening reads the header and the log, and maps the rest. */
#include "lib/heap/guest.h"
#include "lib/os/clock.h"
#include "lib/persist/checkpoint.h"
#include "lib/persist/commit.h"
#include "lib/persist/counts.h"
#include "lib/persist/heirs.h"
#include "lib/persist/holes.h"
#include "lib/persist/placement.h"
#include "lib/persist/roots.h"
#include "lib/persist/sheets.h"
#include "lib/persist/snapshots.h"
#include "lib/persist/tables.h"
#include "lib/persist/upkeep.h"

struct ph_persistent *ph_persistents;

/* A writer that was killed keeps its lock until its helper processes have noticed. */
static bool open_patiently(struct ph_store *store, const char *path,
                           const struct ph_settings *settings) {
    for (const uint64_t start = ph_now(); !ph_store_open(store, path, !settings->read_only);) {
        if (store->trouble.error != EBUSY || ph_now() - start >= settings->patience)
            return false;
        ph_store_close(store);
        ph_sleep_for(PH_MILLISECOND);
    }
    return true;
}

/* Another process may create the file at the same moment. */
static bool open_store(struct ph_store *store, const char *path,
                       const struct ph_settings *settings) {
    if (settings->presence != PH_OPEN_NEW) {
        if (open_patiently(store, path, settings))
            return true;
        if (store->trouble.error != ENOENT || settings->presence == PH_OPEN_EXISTING)
            return false;
    }
    return (ph_placement_create(store, path, settings->address) ||
            (store->trouble.error == EEXIST && settings->presence != PH_OPEN_NEW)) &&
           ph_store_open(store, path, true);
}

/* What a run leaves in a heap without roots, no later run can find. */
static bool prepare_for_program(struct ph_persistent *heap) {
    const struct ph_root *first = ph_sheets_view(&heap->store, &heap->tables, 0);
    return first && (first->name[0] || ph_start_afresh(heap));
}

static bool verify(struct ph_persistent *heap) {
    size_t roots;
    return ph_store_verify(&heap->store) && ph_tables_restore_all(heap) &&
           ph_roots_count(heap, &roots);
}

/*
 * If there is a reader, or no room on the disk, the log serves as well as a checkpoint. A disk that
 * copies on write can be too full even for a header or a sync, and the heap can then only be read.
 */
static bool recover(struct ph_persistent *heap) {
    const int error = ph_checkpoint(&heap->store) ? 0 : heap->store.session.broken;
    if (error)
        return error == ENOSPC || error == EDQUOT;
    ph_holes_punch(heap);
    return true;
}

static bool load(struct ph_persistent *heap, const char *path, const struct ph_settings *settings) {
    struct ph_store *store = &heap->store;
    if (!open_store(store, path, settings) || (!heap->number && !prepare_for_program(heap)))
        return false;
    store->session.avoids_holes = ph_disk_fills_touched_holes(&store->disk);
    struct ph_state state = store->session.state;
    if ((settings->snapshot && !ph_snapshot_select(store, settings->snapshot, &state)) ||
        !ph_placement_map_image(heap, state.slots) || (settings->verifies && !verify(heap)))
        return false;
    if (!settings->read_only && state.slots && !recover(heap))
        return false;
    if (!ph_holes_cover(heap, PH_UNIT_PAGES, state.slots * PH_UNIT_PAGES))
        return false;
    if (!ph_placement_lay_over(heap, state.slots))
        return false;
    ph_counts_start(heap);
    if (settings->read_only && state.slots)
        ph_forbid_writes(ph_slot_address(heap->space, 1), ph_slot_bytes(state.slots - 1));
    size_t roots;
    return heap->number || (ph_tables_restore_all(heap) && ph_roots_count(heap, &roots));
}

static struct ph_persistent *find_unused(bool is_programs, struct ph_trouble *trouble) {
    struct ph_persistent *heap = ph_persistents;
    while (heap && (heap->is_open || !heap->number))
        heap = heap->next;
    if (!heap && (heap = ph_map(ph_round_up(sizeof *heap, ph_page_size())))) {
        heap->space = is_programs ? &ph_ordinary_space : &heap->own_space;
        if (!is_programs && !ph_guest_enrol(heap->space)) {
            ph_unmap(heap, ph_round_up(sizeof *heap, ph_page_size()));
            (void)PH_FAIL(trouble, EMFILE, "a process can have only %d heaps open", PH_MOST_GUESTS);
            return NULL;
        }
        ph_lock_init(&heap->collection_gate, PH_RANK_COLLECTION);
        ph_lock_init(&heap->collection_lock, PH_RANK_COLLECTION);
        ph_lock_init(&heap->commit_gate, PH_RANK_COMMIT);
        ph_lock_init(&heap->commit_lock, PH_RANK_COMMIT);
        heap->number = heap->space->number;
        heap->next = ph_persistents;
        ph_persistents = heap;
    }
    if (heap && !heap->image.attic)
        heap->image.attic = ph_thread_spare_arena(heap->space, PH_KIND_ORDINARY);
    if (heap && heap->image.attic)
        return heap;
    ph_trouble_no_memory(trouble);
    return NULL;
}

/* With ph_heap_files_lock alone. */
static void unload(struct ph_persistent *heap) {
    ph_lock(&ph_collector_lock);
    ph_lock_everything();
    if (heap->space->image)
        ph_image_end(heap->space);
    ph_tracker_close(&heap->tracker);
    ph_roll_close(&heap->life.roll);
    ph_store_close(&heap->store);
    ph_unlock_everything();
    ph_unlock(&ph_collector_lock);
    ph_sheets_forget(&heap->tables);
    ph_sheets_forget(&heap->counts);
    ph_bits_drop(&heap->restored);
    ph_bits_drop(&heap->pending);
    ph_bits_drop(&heap->copied);
    ph_bits_drop(&heap->checked);
    ph_bits_drop(&heap->chosen);
    ph_area_drop(&heap->set_aside.area);
    ph_area_drop(&heap->staged_pages.area);
    ph_area_drop(&heap->staged_tables.area);
    ph_area_drop(&heap->mappings.area);
    heap->is_open = false;
}

static void reset(struct ph_persistent *heap, const struct ph_settings *settings) {
    heap->image = (struct ph_image){.restore_at = ph_tables_restore_at,
                                    .restore_more = ph_tables_restore_more,
                                    .may_take = ph_upkeep_may_take,
                                    .attic = heap->image.attic,
                                    .read_only = settings->read_only};
    heap->store.lock = NULL; /* while nobody else can use it */
    heap->tables.stream = PH_STREAM_TABLES;
    heap->counts.stream = PH_STREAM_COUNTS;
    heap->damage.error = 0;
    heap->next_group = heap->stored_groups = 0;
    heap->life = (struct ph_life){.settings = *settings};
    heap->is_past_bound = false;
}

struct ph_persistent *ph_persistent_open(const char *path, const struct ph_settings *settings,
                                         bool is_programs, struct ph_trouble *trouble) {
    ph_lock(&ph_heap_files_lock);
    ph_hooks.forking = ph_heirs_fork;
    struct ph_persistent *heap = find_unused(is_programs, trouble);
    if (heap) {
        reset(heap, settings);
        heap->is_open = load(heap, path, settings);
        heap->store.lock = &heap->image.attic->lock;
    }
    if (heap && !heap->is_open) {
        *trouble = heap->store.trouble;
        unload(heap);
        heap = NULL;
    }
    ph_unlock(&ph_heap_files_lock);
    return heap;
}

bool ph_persistent_close(struct ph_persistent *heap, bool commits, struct ph_trouble *trouble) {
    bool committed = true;
    ph_commit_lock(heap);
    if (commits && !heap->image.read_only)
        committed = ph_commit(heap, PH_COMMIT_ASKED, trouble);
    if (!heap->life.is_inherited)
        ph_upkeep_conclude(heap);
    ph_commit_unlock(heap);
    ph_lock(&ph_heap_files_lock);
    unload(heap);
    ph_unlock(&ph_heap_files_lock);
    return committed;
}

bool ph_persistent_verify(struct ph_persistent *heap, struct ph_trouble *trouble) {
    ph_commit_lock(heap);
    const bool sound = ph_store_leave(heap, ph_store_enter(heap) && verify(heap), trouble);
    ph_commit_unlock(heap);
    return sound;
}

bool ph_persistent_restore(const char *path, const char *which, struct ph_trouble *trouble) {
    static struct ph_store store;
    ph_lock(&ph_heap_files_lock);
    const bool restored = ph_store_open(&store, path, true) && ph_snapshot_restore(&store, which);
    if (!restored)
        *trouble = store.trouble;
    else
        ph_checkpoint_and_shrink(&store);
    ph_store_close(&store);
    ph_unlock(&ph_heap_files_lock);
    return restored;
}
