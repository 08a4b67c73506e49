/* Commits that refuse pointers out of the heap. */
#include "lib/api/persistent.h"
#include "lib/persist/commit/commit.h"
#include "lib/persist/commit/outside_pointers.h"

static int refuse_unless_checkable(const phalloc_heap *handle) {
    if (!ph_is_open(handle))
        return ph_refuse_heap(handle);
    if (ph_backs_malloc(ph_as_heap(handle)))
        return ph_refuse(ph_as_heap(handle)->pager.file.path, ENOTSUP,
                         "the heap of PHALLOC_PERSIST always has pointers out of it");
    return 0;
}

int phalloc_commit_checked(phalloc_heap *handle) {
    struct ph_persistent *heap = ph_as_heap(handle);
    struct ph_error error;
    if (refuse_unless_checkable(handle))
        return -1;
    ph_commit_lock(heap);
    heap->writer.checks_pointers = true;
    const bool committed = ph_commit(heap, PH_COMMIT_EXPLICIT, &error);
    heap->writer.checks_pointers = false;
    ph_commit_unlock(heap);
    return ph_result(handle, committed, &error);
}

int phalloc_wipe_freed(phalloc_heap *handle) {
    if (refuse_unless_checkable(handle))
        return -1;
    ph_as_heap(handle)->backing.before_free = ph_wipe_outside_pointers;
    ph_as_heap(handle)->backing.watches_frees = true;
    return 0;
}
