#include "lib/persist/commit/schedule.h"

#include "lib/persist/commit/fork.h"
#include "lib/persist/heap/holes.h"
#include "lib/persist/pager/checkpoint.h"
#include "lib/persist/pager/header.h"
#include "lib/persist/pager/wal.h"
#include "policies/persist/checkpoints.h"

/* From this size up, a request is checked against the size of the file system. */
#define HUGE_REQUEST (1024 * PH_MIB)

bool ph_persistent_checkpoint(struct ph_persistent *heap) {
    struct ph_pager *pager = &heap->pager;
    if (ph_has_child_without_lock(heap) || !ph_checkpoint(pager))
        return false;
    /* The log is written most quickly over blocks that it has had before. */
    ph_checkpoint_trim_wal(pager,
                           2 * ph_wal_limit(pager->session.state.slices * PH_UNIT) / PH_PAGE);
    return true;
}

static bool is_checkpoint_due(const struct ph_pager *pager) {
    return ph_checkpoint_is_due((struct ph_wal_usage){
        .heap_bytes = pager->session.state.slices * PH_UNIT,
        .log_bytes = pager->session.wal_end * PH_PAGE,
        .index_bytes = pager->journal.length,
        .freed_bytes = pager->session.discards * PH_PAGE,
    });
}

bool ph_checkpoint_after_commit(struct ph_persistent *heap, bool insists) {
    const struct ph_writer_state *writer = &heap->writer;
    const bool is_emptied =
        (insists || is_checkpoint_due(&heap->pager)) && ph_persistent_checkpoint(heap);
    atomic_store_explicit(&heap->is_over_hard_limit,
                          heap->pager.session.wal_end &&
                              ph_is_over_hard_limit(writer->private_bytes, writer->settings.budget),
                          memory_order_relaxed);
    return is_emptied;
}

void ph_final_checkpoint(struct ph_persistent *heap) {
    struct ph_pager *pager = &heap->pager;
    if (ph_persistent_enter(heap) && pager->session.header_is_ours && ph_wal_may_write(pager)) {
        /* The program's own heap is still in use. */
        if (heap->number)
            pager->session.mapped_pages = 0;
        const bool is_emptied = !ph_has_child_without_lock(heap) && ph_checkpoint_and_shrink(pager);
        if (!is_emptied && !pager->session.failure_code)
            ph_header_rewrite(pager);
        if (heap->number && pager->session.unpunched_pages)
            ph_holes_punch(heap);
    }
    ph_unlock(pager->lock);
}

const char *ph_persistent_refusal(struct ph_persistent *heap) {
    if (heap->backing.read_only)
        return "the heap is read-only";
    if (atomic_load_explicit(&heap->is_over_hard_limit, memory_order_relaxed) &&
        ph_file_is_locked(&heap->pager.disk, PH_LOCK_READERS))
        return "a reader or a forked child is using the file, and so the heap's changes, which "
               "have passed twice its memory budget, must stay in memory";
    return NULL;
}

bool ph_persistent_may_allocate(const struct ph_backing *backing, size_t bytes) {
    struct ph_persistent *heap = ph_persistent_of(backing);
    /* The kernel refuses no size of an unreserved mapping. */
    if (bytes >= HUGE_REQUEST && bytes > ph_file_system_capacity(&heap->pager.disk))
        return false;
    const char *refusal = ph_persistent_refusal(heap);
    static atomic_bool has_warned;
    if (refusal && !heap->number && !atomic_exchange(&has_warned, true))
        ph_warn("PHALLOC_PERSIST: allocation fails: %s", refusal);
    return !refusal;
}
