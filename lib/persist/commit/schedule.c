#include "lib/persist/commit/schedule.h"

#include "lib/persist/heap/holes.h"
#include "lib/persist/pager/checkpoint.h"
#include "lib/persist/pager/header.h"
#include "lib/persist/pager/wal.h"
#include "lib/persist/pager/wal_index.h"
#include "policies/persist/checkpoints.h"

/* From this size up, a request is checked against the size of the file system. */
#define HUGE_REQUEST (1024 * PH_MIB)

bool ph_persistent_checkpoint(struct ph_persistent *heap) {
    struct ph_pager *pager = &heap->pager;
    ph_assert_held(&heap->commit_lock);
    if (ph_has_child_without_lock(heap) || !ph_checkpoint(pager))
        return false;
    /* The WAL keeps the disk blocks that it will use again, since overwriting them is quickest. */
    ph_checkpoint_trim_wal(pager,
                           2 * ph_wal_limit(pager->session.state.slices * PH_UNIT) / PH_PAGE);
    return true;
}

bool ph_checkpoint_after_commit(struct ph_persistent *heap, bool even_if_not_due) {
    const struct ph_pager *pager = &heap->pager;
    const bool is_due = ph_checkpoint_is_wanted(pager);
    const bool is_emptied = (is_due || even_if_not_due) && ph_persistent_checkpoint(heap);
    const bool is_over =
        pager->session.wal_end &&
        ph_is_over_hard_limit(heap->writer.private_bytes, heap->writer.settings.budget);
    atomic_store_explicit(&heap->is_over_hard_limit, is_over, memory_order_relaxed);
    return is_emptied;
}

void ph_final_checkpoint(struct ph_persistent *heap) {
    struct ph_pager *pager = &heap->pager;
    /* A process that has written no header has changed nothing. */
    if (ph_persistent_lock_pager(heap) && pager->session.header_is_durable &&
        ph_wal_may_write(pager)) {
        /* Any page can be punched now, unless this is the program's heap, which stays in use. */
        if (!ph_backs_malloc(heap))
            pager->session.unpunchable_below = 0;
        const bool is_emptied = !ph_has_child_without_lock(heap) && ph_checkpoint_and_shrink(pager);
        if (!is_emptied && !pager->session.failure_code)
            ph_header_rewrite(pager);
        if (!ph_backs_malloc(heap) && pager->session.unpunched_pages)
            ph_holes_punch(heap);
    }
    ph_unlock(pager->lock);
}

const char *ph_persistent_refusal(struct ph_persistent *heap) {
    if (heap->backing.read_only)
        return "the heap is read-only";
    if (atomic_load_explicit(&heap->is_over_hard_limit, memory_order_relaxed) &&
        ph_file_is_locked(&heap->pager.file, PH_LOCK_READERS))
        return "a reader or a forked child is using the file, and so the heap's changes, which "
               "have passed twice its memory budget, must stay in memory";
    return NULL;
}

bool ph_persistent_may_allocate(const struct ph_backing *backing, size_t bytes) {
    struct ph_persistent *heap = ph_persistent_of(backing);
    /* The kernel would grant an unreserved mapping of any size. */
    if (bytes >= HUGE_REQUEST && bytes > ph_file_system_capacity(&heap->pager.file))
        return false;
    const char *refusal = ph_persistent_refusal(heap);
    static atomic_bool has_warned;
    if (refusal && ph_backs_malloc(heap) && !atomic_exchange(&has_warned, true))
        ph_warn("PHALLOC_PERSIST: allocation fails: %s", refusal);
    return !refusal;
}
