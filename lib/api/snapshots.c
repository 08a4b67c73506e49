/* Snapshots of persistent heaps. */
#include "lib/persist/pager/snapshots.h"
#include "lib/persist/open.h"

#include "lib/api/persistent.h"
#include "lib/persist/commit/commit.h"
#include "lib/persist/commit/fork.h"
#include "lib/persist/commit/schedule.h"
#include "lib/persist/pager/history.h"

#include <string.h>

struct change {
    enum { KEEP, RENAME, PIN, UNPIN, DROP } what;
    const char *which, *name;
    uint64_t number; /* set to that of the new snapshot, for KEEP */
};

static bool apply(struct ph_persistent *heap, struct change *change) {
    struct ph_pager *pager = &heap->pager;
    switch (change->what) {
    case KEEP:
        change->number = pager->session.state.transaction + 1;
        return ph_snapshot_create(pager, change->name, heap->writer.settings.retention);
    case RENAME:
        return ph_snapshot_rename(pager, change->which, change->name);
    case DROP:
        if (!ph_snapshot_drop(pager, change->which))
            return false;
        ph_persistent_checkpoint(heap);
        return true;
    default:
        return ph_snapshot_pin(pager, change->which, change->what == PIN);
    }
}

static int make_change(phalloc_heap *handle, struct change *change) {
    struct ph_persistent *heap = ph_as_heap(handle);
    struct ph_error error;
    if (!ph_is_open(handle) || (change->what != KEEP && !change->which))
        return ph_refuse_heap(handle);
    ph_commit_lock(heap);
    bool made = ph_become_writer(heap, true, &error);
    /* The name is checked first, so that a bad one commits nothing. */
    if (made && change->what == KEEP)
        made = PH_WITH_HEAP_PAGER(heap, &error, ph_snapshot_may_name(&heap->pager, change->name)) &&
               ph_commit(heap, PH_COMMIT_EXPLICIT, &error);
    made = made && PH_WITH_HEAP_PAGER(heap, &error, apply(heap, change));
    ph_commit_unlock(heap);
    return ph_result(handle, made, &error);
}

int64_t phalloc_snapshot_keep(phalloc_heap *heap, const char *name) {
    struct change change = {.what = KEEP, .name = name};
    return make_change(heap, &change) == 0 ? (int64_t)change.number : -1;
}

int phalloc_snapshot_rename(phalloc_heap *heap, const char *snapshot, const char *name) {
    return make_change(heap, &(struct change){.what = RENAME, .which = snapshot, .name = name});
}

int phalloc_snapshot_pin(phalloc_heap *heap, const char *snapshot, int pinned) {
    return make_change(heap, &(struct change){.what = pinned ? PIN : UNPIN, .which = snapshot});
}

int phalloc_snapshot_drop(phalloc_heap *heap, const char *snapshot) {
    return make_change(heap, &(struct change){.what = DROP, .which = snapshot});
}

static bool list(struct ph_pager *pager, phalloc_snapshot *snapshots, size_t capacity,
                 size_t *count) {
    const uint64_t *own_bytes = NULL;
    if (!ph_history_load(pager) || (capacity && !(own_bytes = ph_history_exclusive_bytes(pager))))
        return false;
    *count = ph_snapshot_count(pager);
    capacity = ph_min(capacity, *count);
    for (size_t index = 0; index < capacity; index++) {
        const struct ph_snapshot *kept = ph_snapshot_at(pager, index);
        snapshots[index] = (phalloc_snapshot){.number = kept->state.transaction,
                                              .nanoseconds = kept->state.time,
                                              .own_bytes = own_bytes[index],
                                              .pinned = kept->pinned != 0};
        _Static_assert(sizeof kept->name == sizeof snapshots->name, "the header gives the limit");
        memcpy(snapshots[index].name, kept->name, sizeof kept->name);
    }
    return true;
}

long phalloc_snapshots(phalloc_heap *handle, phalloc_snapshot *snapshots, size_t capacity) {
    struct ph_persistent *heap = ph_as_heap(handle);
    struct ph_error error;
    size_t count = 0;
    if (!ph_is_open(handle) || (capacity && !snapshots))
        return ph_refuse_heap(handle);
    ph_commit_lock(heap);
    const bool listed =
        PH_WITH_HEAP_PAGER(heap, &error, list(&heap->pager, snapshots, capacity, &count));
    ph_commit_unlock(heap);
    return ph_result(handle, listed, &error) == 0 ? (long)count : -1;
}

int phalloc_snapshot_restore(const char *path, const char *snapshot) {
    struct ph_error error;
    if (!path || !snapshot)
        return ph_refuse_null();
    return ph_persistent_restore(path, snapshot, &error) ? 0 : ph_fail_with(path, &error);
}
