/* The root policy of phalloc.h. */
#include "lib/api/failure.h"
#include "lib/api/phalloc.h"
#include "lib/base/locks.h"
#include "lib/gc/collector.h"
#include "lib/mark/root_policy.h"
#include "lib/os/kernel_roots/kernel_roots.h"

_Static_assert((int)PHALLOC_GC_ROOTS_STATIC == PH_ROOTS_STATIC &&
                   (int)PHALLOC_GC_ROOTS_REGISTERED == PH_ROOTS_REGISTERED,
               "these values are passed on as they are");

static int add(ph_range_vector *ranges, const void *start, size_t size) {
    const uintptr_t from = (uintptr_t)start;
    if (!size)
        return 0;
    if (!from || size > UINTPTR_MAX - from)
        return ph_fail(EINVAL);
    ph_lock(&ph_collector_lock);
    const bool is_added = ph_ranges_add(ranges, (struct ph_range){from, from + size});
    ph_unlock(&ph_collector_lock);
    return is_added ? 0 : ph_fail(ENOMEM);
}

static void remove_within(ph_range_vector *ranges, const void *start, size_t size) {
    const uintptr_t from = (uintptr_t)start, to = from + ph_min(size, UINTPTR_MAX - from);
    ph_lock(&ph_collector_lock);
    size_t kept = 0;
    PH_FOR_EACH_ITEM (range, ranges)
        if (range->from < from || range->to > to)
            ranges->items[kept++] = *range;
    ph_vector_set_count(ranges, kept);
    ph_unlock(&ph_collector_lock);
}

int phalloc_gc_add_roots(const void *start, size_t size) {
    return add(&ph_root_policy.added, start, size);
}

void phalloc_gc_remove_roots(const void *start, size_t size) {
    remove_within(&ph_root_policy.added, start, size);
}

int phalloc_gc_exclude_roots(const void *start, size_t size) {
    return add(&ph_root_policy.excluded, start, size);
}

void phalloc_gc_remove_exclusions(const void *start, size_t size) {
    remove_within(&ph_root_policy.excluded, start, size);
}

int phalloc_gc_set_root_scope(phalloc_gc_root_scope scope) {
    if ((size_t)scope > PH_ROOTS_REGISTERED)
        return ph_fail(EINVAL);
    /* A marking that is under way has settled whether it scans malloc's blocks. */
    ph_collector_lock_idle();
    const enum ph_root_scope previous = ph_root_policy.scope;
    ph_root_policy.scope = (enum ph_root_scope)scope;
    ph_unlock(&ph_collector_lock);
    /* Only now, since a collector that starts with a narrow scope need not watch libc's calls. */
    ph_collector_start();
    if (scope == PHALLOC_GC_ROOTS_ALL)
        ph_kernel_roots_start_late();
    return (int)previous;
}
