#include "lib/persist/commit/schedule.h"

#include "lib/persist/heap/holes.h"
#include "lib/persist/heap/roots.h"
#include "lib/persist/pager/checkpoint.h"
#include "lib/persist/pager/readers.h"
#include "lib/persist/pager/wal.h"
#include "lib/persist/pager/wal_index.h"
#include "policies/persist/checkpoints.h"

/* From this size up, a request is checked against the size of the file system. */
#define HUGE_REQUEST (1024 * PH_MIB)

/* A child of a program without roots may replace any later commit, unless that is sealed. */
static bool may_checkpoint(struct ph_persistent *heap) {
    struct ph_root first;
    ph_assert_held(&heap->commit_lock);
    return !ph_has_child_without_lock(heap) &&
           (!ph_backs_malloc(heap) || (ph_root_at(heap, 0, &first) && first.name[0]) ||
            !ph_readers_may_exist(&heap->pager));
}

bool ph_persistent_checkpoint(struct ph_persistent *heap) {
    if (!may_checkpoint(heap) || !ph_checkpoint(&heap->pager))
        return false;
    ph_checkpoint_trim_excess(&heap->pager);
    return true;
}

bool ph_checkpoint_after_commit(struct ph_persistent *heap, bool even_if_not_due) {
    struct ph_pager *pager = &heap->pager;
    struct ph_writer_state *writer = &heap->writer;
    const uint64_t before = pager->session.checkpoints;
    if (even_if_not_due ||
        ph_index_is_over_budget(ph_wal_index_bytes(pager), writer->settings.budget))
        ph_persistent_checkpoint(heap);
    else if (ph_checkpoint_is_wanted(pager) && may_checkpoint(heap))
        ph_checkpoint_if_due(pager);
    if (pager->session.checkpoints == before)
        return false;
    if (writer->spill_kept_logged)
        writer->unspilled_bytes = 0;
    return true;
}

void ph_final_checkpoint(struct ph_persistent *heap) {
    struct ph_pager *pager = &heap->pager;
    /* A process that has written no header has changed nothing. */
    if (ph_persistent_lock_pager(heap) && pager->session.header_is_durable &&
        ph_wal_may_write(pager)) {
        /* Any page can be punched now, unless this is the program's heap, which stays in use. */
        if (!ph_backs_malloc(heap))
            pager->session.unpunchable_below = 0;
        const bool is_emptied = may_checkpoint(heap) && ph_checkpoint_and_shrink(pager);
        if (!is_emptied && !pager->session.failure_code)
            ph_header_rewrite(pager);
        if (!ph_backs_malloc(heap) && pager->session.unpunched_pages)
            ph_holes_punch(heap);
    }
    ph_unlock(pager->lock);
}

bool ph_persistent_may_allocate(const struct ph_backing *backing, size_t bytes) {
    const struct ph_file *file = &ph_persistent_of(backing)->pager.file;
    /* The kernel would grant an unreserved mapping of any size. */
    return !backing->read_only && (bytes < HUGE_REQUEST || bytes <= ph_file_system_capacity(file));
}
