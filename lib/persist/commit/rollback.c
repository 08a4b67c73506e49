#include "lib/persist/commit/rollback.h"

#include "lib/persist/commit/changes.h"
#include "lib/persist/commit/spill.h"
#include "lib/persist/heap/tables.h"
#include "lib/persist/pager/wal.h"

#include <string.h>

/*
 * Reads back the pending pages, and gives up those that the last commit does not have. A page in
 * the WAL gets a private copy even if it looks right, since a checkpoint may change its base page.
 */
static bool restore_pages(struct ph_persistent *heap) {
    struct ph_pager *pager = &heap->pager;
    size_t absent_from = 0, absent_to = 0;
    PH_FOR_EACH_MEMBER (index, &heap->pending) {
        const ph_page_id page = ph_page_in(PH_STREAM_DATA, index);
        struct ph_page_version version;
        struct ph_page_copy committed;
        if (!ph_pager_locate(pager, page, PH_LATEST, &version))
            return false;
        if (version.checksum == PH_ABSENT) {
            if (index != absent_to) {
                ph_drop_copies(heap, absent_from, absent_to);
                absent_from = index;
            }
            absent_to = index + 1;
            ph_bitset_remove(&heap->cow_pages, index);
        } else if (!ph_pager_read_version(pager, page, version, &committed)) {
            return false;
        } else if (version.location != page ||
                   memcmp(ph_page_address(heap, index), &committed, PH_PAGE) != 0) {
            memcpy(ph_page_address(heap, index), &committed, PH_PAGE);
            ph_bitset_insert(&heap->cow_pages, index);
        }
    }
    ph_drop_copies(heap, absent_from, absent_to);
    return true;
}

static void forget_dirty(struct ph_page_cache *cache) {
    PH_FOR_EACH_MEMBER (index, &cache->dirty)
        ph_page_cache_forget(cache, index);
}

static bool within_pause(struct ph_commit_pause *pause, void *unused) {
    (void)unused;
    struct ph_persistent *heap = pause->heap;
    size_t new_bytes, chosen_bytes;
    /* After a failed sync nobody knows which commit is the last. */
    if (!ph_persistent_is_healthy(heap) ||
        (heap->pager.session.failure_code && !ph_wal_may_write(&heap->pager)) ||
        !ph_changes_find(pause, &new_bytes) ||
        !ph_tables_update_and_choose_pages(heap, &chosen_bytes))
        return false;
    heap->writer.private_bytes += heap->writer.is_tracked ? new_bytes : 0;
    ph_changes_find_released(pause);
    /* A heap that is partly rolled back must never be committed. */
    if (!restore_pages(heap) ||
        (ph_bitset_next(&heap->tables.dirty, PH_TABLES_FULL_PAGE) != PH_NO_BIT &&
         !ph_tables_forget_runs(heap)))
        return ph_persistent_poison(heap);
    forget_dirty(&heap->tables);
    forget_dirty(&heap->counts);
    ph_changes_clear(heap);
    return true;
}

bool ph_rollback(struct ph_persistent *heap, struct ph_error *error) {
    if (heap->backing.read_only)
        return ph_error_read_only(error);
    if (ph_backs_malloc(heap))
        return PH_FAIL(error, EINVAL, "the heap of PHALLOC_PERSIST holds the program's own state");
    return ph_commit_pause_run_beside_threads(heap, within_pause, NULL, error);
}
