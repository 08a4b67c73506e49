#include "lib/persist/heap/persistent.h"

struct ph_persistent *ph_persistent_heaps;

bool ph_persistent_enter(struct ph_persistent *heap) {
    ph_lock(heap->pager.lock);
    return ph_pager_ensure_open(&heap->pager);
}

bool ph_persistent_leave(struct ph_persistent *heap, bool succeeded, struct ph_error *error) {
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
