#include "lib/persist/upkeep.h"

#include "lib/persist/checkpoint.h"
#include "lib/persist/header.h"
#include "lib/persist/heirs.h"
#include "lib/persist/holes.h"
#include "lib/persist/log.h"
#include "policies/checkpoints.h"

/* From this size up, a request is checked against the size of the file system. */
#define HUGE_REQUEST (1024 * PH_MIB)

bool ph_upkeep_checkpoint(struct ph_persistent *heap) {
    struct ph_store *store = &heap->store;
    if (ph_has_child_without_lock(heap) || !ph_checkpoint(store))
        return false;
    /* The log is written most quickly over blocks that it has had before. */
    ph_checkpoint_trim_log(store, 2 * ph_log_limit(store->session.state.slots * PH_UNIT) / PH_PAGE);
    return true;
}

static bool is_checkpoint_due(const struct ph_store *store) {
    return ph_checkpoint_is_due((struct ph_log_facts){
        .heap_bytes = store->session.state.slots * PH_UNIT,
        .log_bytes = store->session.log_end * PH_PAGE,
        .index_bytes = store->journal.length,
        .freed_bytes = store->session.discards * PH_PAGE,
    });
}

bool ph_upkeep_after_commit(struct ph_persistent *heap, bool insists) {
    const struct ph_life *life = &heap->life;
    const bool is_emptied =
        (insists || is_checkpoint_due(&heap->store)) && ph_upkeep_checkpoint(heap);
    atomic_store_explicit(&heap->is_past_bound,
                          heap->store.session.log_end &&
                              ph_is_past_bound(life->private_bytes, life->settings.budget),
                          memory_order_relaxed);
    return is_emptied;
}

void ph_upkeep_conclude(struct ph_persistent *heap) {
    struct ph_store *store = &heap->store;
    if (ph_store_enter(heap) && store->session.header_is_ours && ph_log_may_write(store)) {
        /* The program's own heap is still in use. */
        if (heap->number)
            store->session.mapped_pages = 0;
        const bool is_emptied = !ph_has_child_without_lock(heap) && ph_checkpoint_and_shrink(store);
        if (!is_emptied && !store->session.broken)
            ph_header_renew(store);
        if (heap->number && store->session.unpunched_pages)
            ph_holes_punch(heap);
    }
    ph_unlock(store->lock);
}

const char *ph_persistent_refusal(struct ph_persistent *heap) {
    if (heap->image.read_only)
        return "the heap is read-only";
    if (atomic_load_explicit(&heap->is_past_bound, memory_order_relaxed) &&
        ph_disk_is_locked(&heap->store.disk, PH_LOCK_READERS))
        return "a reader or a forked child is using the file, and so the heap's changes, which "
               "have passed twice its memory budget, must stay in memory";
    return NULL;
}

bool ph_upkeep_may_take(struct ph_image *image, size_t bytes) {
    struct ph_persistent *heap = ph_persistent_of(image);
    /* The kernel refuses no size of an unreserved mapping. */
    if (bytes >= HUGE_REQUEST && bytes > ph_disk_capacity(&heap->store.disk))
        return false;
    const char *refusal = ph_persistent_refusal(heap);
    static atomic_bool has_warned;
    if (refusal && !heap->number && !atomic_exchange(&has_warned, true))
        ph_warn("PHALLOC_PERSIST: allocation fails: %s", refusal);
    return !refusal;
}
