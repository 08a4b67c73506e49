#include "lib/persist/heap/refresh.h"

#include "lib/base/locks.h"
#include "lib/heap/thread/all_locks.h"
#include "lib/persist/heap/counts.h"
#include "lib/persist/heap/holes.h"
#include "lib/persist/heap/placement.h"
#include "lib/persist/heap/tables.h"
#include "lib/persist/pager/readers.h"
#include "lib/persist/pager/refresh.h"

/* Unprotecting one page takes about as long as unprotecting this many along with the whole heap. */
enum { PAGES_PER_MPROTECT = 256 };

struct refresh {
    struct ph_persistent *heap;
    size_t pages; /* of data, which are pending */
    bool has_moved, changes_runs;
};

static bool note_page(void *context, ph_page_id page) {
    struct refresh *refresh = context;
    struct ph_persistent *heap = refresh->heap;
    const size_t index = ph_index_of(page);
    refresh->has_moved = true;
    if (ph_stream_of(page) == PH_STREAM_TABLES) {
        ph_page_cache_forget(&heap->tables, index);
        refresh->changes_runs |= index >= PH_TABLES_FULL_PAGE;
    } else if (ph_stream_of(page) == PH_STREAM_COUNTS) {
        ph_page_cache_forget(&heap->counts, index);
    } else if (ph_stream_of(page) == PH_STREAM_DATA && index >= PH_UNIT_PAGES) {
        if (!ph_bitset_reserve(&heap->pending, index + 1))
            return ph_error_no_memory(&heap->pager.error);
        ph_bitset_insert(&heap->pending, index);
        refresh->pages++;
    }
    return true;
}

static bool protect(struct ph_persistent *heap, size_t from, size_t to, bool is_writable) {
    const uintptr_t start = ph_round_down((uintptr_t)ph_page_address(heap, from), ph_page_size());
    const size_t size = ph_round_up((uintptr_t)ph_page_address(heap, to), ph_page_size()) - start;
    return (is_writable ? ph_allow_writes : ph_forbid_writes)((void *)start, size) ||
           ph_pager_fail(&heap->pager, ENOMEM, "map the file");
}

/* Maps the slices that the heap has grown by, and has the allocator take up the new tables. */
static bool take_up_runs(struct ph_persistent *heap) {
    const size_t old = ph_max(ph_slice_count(heap->space), 1);
    const size_t slices = heap->pager.session.state.slices;
    return (slices <= old || (ph_placement_map_heap(heap, slices) &&
                              ph_holes_cover(heap, old * PH_UNIT_PAGES, slices * PH_UNIT_PAGES) &&
                              protect(heap, old * PH_UNIT_PAGES, slices * PH_UNIT_PAGES, false))) &&
           ph_tables_forget_runs(heap);
}

/* A page that is absent or in its base page needs no private copy, if the mapping can show it. */
static bool update_page(struct ph_persistent *heap, size_t index, bool is_writable) {
    const ph_page_id page = ph_page_in(PH_STREAM_DATA, index);
    char *const address = ph_page_address(heap, index);
    struct ph_page_version version;
    if (!ph_pager_locate(&heap->pager, page, PH_LATEST, &version))
        return false;
    const bool may_drop = version.checksum == PH_ABSENT || version.location == page;
    if ((may_drop && !heap->avoids_holes && ph_page_size() == PH_PAGE &&
         ph_release_pages(address, PH_PAGE)) ||
        version.checksum == PH_ABSENT)
        return true;
    return (is_writable || protect(heap, index, index + 1, true)) &&
           ph_placement_read_page(heap, index, version) &&
           (is_writable || protect(heap, index, index + 1, false));
}

static bool update_pages(const struct refresh *refresh) {
    struct ph_persistent *heap = refresh->heap;
    const size_t end = ph_slice_count(heap->space) * PH_UNIT_PAGES;
    const bool all_at_once = end && refresh->pages > 1 + end / PAGES_PER_MPROTECT;
    bool updated = !all_at_once || protect(heap, PH_UNIT_PAGES, end, true);
    PH_FOR_EACH_MEMBER (index, &heap->pending)
        updated = updated && (index >= end || update_page(heap, index, all_at_once));
    ph_bitset_clear(&heap->pending);
    return (!all_at_once || protect(heap, PH_UNIT_PAGES, end, false)) && updated;
}

static bool check_reader(const struct ph_persistent *heap, struct ph_error *error) {
    return (heap->backing.read_only && heap->pager.session.as_of == PH_LATEST) ||
           PH_FAIL(error, EINVAL, "only a read-only heap that is no snapshot follows commits");
}

static bool take_up_runs_with_every_lock(struct ph_persistent *heap, struct ph_error *error) {
    ph_lock(&ph_collector_lock);
    ph_lock_allocator();
    const bool is_taken_up = PH_WITH_HEAP_PAGER(heap, error, take_up_runs(heap));
    ph_unlock_allocator();
    ph_unlock(&ph_collector_lock);
    return is_taken_up;
}

/* Another thread's malloc waits only while the runs are taken up, and not for the disk. */
static bool move(struct refresh *refresh, struct ph_error *error) {
    struct ph_persistent *heap = refresh->heap;
    if (!PH_WITH_HEAP_PAGER(heap, error,
                            ph_persistent_is_healthy(heap) &&
                                ph_pager_advance(&heap->pager, note_page, refresh)))
        return false;
    const bool has_grown = heap->pager.session.state.slices > ph_slice_count(heap->space);
    if ((refresh->changes_runs || has_grown) && !take_up_runs_with_every_lock(heap, error))
        return false;
    ph_counts_start(heap);
    return !refresh->pages || PH_WITH_HEAP_PAGER(heap, error, update_pages(refresh));
}

bool ph_persistent_refresh(struct ph_persistent *heap, bool *was_newer, struct ph_error *error) {
    if (!check_reader(heap, error))
        return false;
    ph_lock(&ph_heap_files_lock); /* growth may have to name the heap that is in its way */
    ph_commit_lock(heap);
    const uint64_t commit = heap->pager.session.state.commit;
    struct refresh refresh = {.heap = heap};
    const bool refreshed = move(&refresh, error);
    ph_lock(heap->pager.lock);
    if (refreshed) {
        ph_readers_move_on(&heap->pager);
    } else if (refresh.has_moved) {
        heap->poison = *error;
        heap->is_between_commits = true;
    }
    ph_unlock(heap->pager.lock);
    *was_newer = heap->pager.session.state.commit != commit;
    ph_commit_unlock(heap);
    ph_unlock(&ph_heap_files_lock);
    return refreshed;
}

bool ph_persistent_has_newer_commit(struct ph_persistent *heap, bool *is_newer,
                                    struct ph_error *error) {
    if (!check_reader(heap, error))
        return false;
    ph_commit_lock(heap);
    const bool is_known = PH_WITH_HEAP_PAGER(heap, error,
                                             ph_persistent_is_healthy(heap) &&
                                                 ph_pager_has_newer_commit(&heap->pager, is_newer));
    ph_commit_unlock(heap);
    return is_known;
}
