/* Moves a persistent heap's memory to a commit: a writer's back, and a reader's forward. */
#include "lib/persist/commit/rollback.h"

#include "lib/api/persistent.h"
#include "lib/heap/sanitized.h"
#include "lib/os/core/clock.h"
#include "lib/persist/collect/collection.h"
#include "lib/persist/heap/refresh.h"
#include "lib/persist/pager/refresh.h"

/* A sweep whose frees are rolled back goes on, and leaves that garbage to the next collection. */
int phalloc_rollback(phalloc_heap *handle) {
    struct ph_persistent *heap = ph_as_heap(handle);
    struct ph_error error;
    if (!ph_is_open(handle))
        return ph_refuse_heap(handle);
    ph_sanitized_detach(heap->space);
    ph_collection_lock(heap);
    ph_commit_lock(heap);
    const bool rolled_back = ph_rollback(heap, &error);
    ph_commit_unlock(heap);
    ph_collection_unlock(heap);
    ph_sanitized_attach(heap->space);
    return ph_result(handle, rolled_back, &error);
}

int phalloc_refresh(phalloc_heap *heap) {
    struct ph_error error;
    bool was_newer;
    if (!ph_is_open(heap))
        return ph_refuse_heap(heap);
    ph_sanitized_detach(ph_as_heap(heap)->space);
    const bool refreshed = ph_persistent_refresh(ph_as_heap(heap), &was_newer, &error);
    ph_sanitized_attach(ph_as_heap(heap)->space);
    return refreshed ? was_newer : ph_result(heap, false, &error);
}

int phalloc_await_commit(phalloc_heap *heap, int milliseconds) {
    const uint64_t timeout =
        milliseconds < 0 ? UINT64_MAX : (uint64_t)milliseconds * PH_MILLISECOND;
    struct ph_error error;
    bool is_newer;
    if (!ph_is_open(heap))
        return ph_refuse_heap(heap);
    for (const uint64_t start = ph_now();
         ph_persistent_has_newer_commit(ph_as_heap(heap), &is_newer, &error);)
        if (is_newer || !ph_pager_sleep_between_polls(start, timeout))
            return is_newer;
    return ph_result(heap, false, &error);
}
