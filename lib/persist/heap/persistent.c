#include "lib/persist/heap/persistent.h"

#include "lib/heap/sanitized.h"
#include "lib/heap/thread/cache.h"

struct ph_persistent *ph_persistent_heaps;

/* A bit for each heap's number. It is set while this thread awaits or holds the commit lock. */
static PH_THREAD_LOCAL uint64_t committing;
_Static_assert((int)PH_MAX_SECONDARY_SPACES < (int)PH_WORD_BITS, "every heap needs a bit");

static void set_committer(const struct ph_persistent *heap, bool is_committer) {
    const uint64_t bit = ph_bit(heap->number);
    atomic_signal_fence(memory_order_seq_cst);
    committing = is_committer ? committing | bit : committing & ~bit;
    atomic_signal_fence(memory_order_seq_cst);
}

bool ph_is_committer(const struct ph_persistent *heap) {
    return committing & ph_bit(heap->number);
}

void ph_commit_lock(struct ph_persistent *heap) {
    ph_sanitized_suspend(heap->space);
    set_committer(heap, true);
    ph_lock_fairly(&heap->commit_gate, &heap->commit_lock);
}

bool ph_commit_try_lock(struct ph_persistent *heap) {
    if (ph_is_committer(heap))
        return false;
    set_committer(heap, true);
    const bool locked = ph_try_lock(&heap->commit_lock);
    set_committer(heap, locked);
    if (locked)
        ph_sanitized_suspend(heap->space);
    return locked;
}

void ph_commit_unlock(struct ph_persistent *heap) {
    const struct ph_blocked_signals signals = heap->signals;
    heap->signals.are_blocked = false;
    ph_add(&heap->commit_unlocks, 1);
    ph_unlock(&heap->commit_lock);
    set_committer(heap, false);
    ph_sanitized_resume(heap->space);
    if (signals.are_blocked)
        ph_signals_restore(signals.old_mask);
}

bool ph_persistent_lock_pager(struct ph_persistent *heap) {
    ph_lock(heap->pager.lock);
    return ph_pager_ensure_open(&heap->pager);
}

bool ph_persistent_unlock_pager(struct ph_persistent *heap, bool succeeded,
                                struct ph_error *error) {
    if (!succeeded)
        *error = heap->pager.error;
    ph_unlock(heap->pager.lock);
    return succeeded;
}

bool ph_persistent_poison(struct ph_persistent *heap) {
    ph_pager_assert_locked(&heap->pager);
    if (!heap->poison.code)
        heap->poison = heap->pager.error;
    return false;
}

bool ph_persistent_is_healthy(struct ph_persistent *heap) {
    if (heap->poison.code)
        heap->pager.error = heap->poison;
    return !heap->poison.code;
}
