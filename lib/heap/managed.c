#include "lib/heap/managed.h"

#include "lib/heap/sample.h"

void ph_managed_pace(enum ph_kind kind, size_t size) {
    const size_t used = ph_used_bytes(&ph_primary_space);
    if (size < ph_excess(ph_load(&ph_hooks.pace_at), used))
        return;
    /* Under PHALLOC_GC=leaks no cycle reclaims malloc's blocks, so they do not call for one. */
    if (ph_hooks.pace && (kind != PH_KIND_MANAGED_MALLOC || ph_options.gc == PH_GC_COLLECT))
        ph_hooks.pace(size);
}

void *ph_managed_allocate_slow(enum ph_kind kind, size_t request, size_t alignment) {
    const struct ph_heap_destination to = {&ph_primary_space, kind, NULL};
    size_t size = ph_padded(kind, request);
    const bool is_small = !ph_is_large(size, alignment);
    const bool is_sample = is_small && ph_sample_is_due(to, request);
    /* While sampling is on, the fast path has tried only the closed cache. */
    if (ph_options.sample && !is_sample && alignment <= PH_MIN_ALIGNMENT) {
        void *block = ph_managed_pop(ph_cache_of_kind(kind), kind, request);
        if (block)
            return block;
    }
    ph_managed_pace(kind, size);
    /* The collector scans a block to its end, where a stale word would keep garbage alive. */
    const unsigned flags = ph_kinds[kind].is_scanned ? PH_ZEROED : 0;
    if (is_small)
        size = ph_classes[ph_class_of_aligned(size, alignment)].size;
    return is_sample ? ph_sample_allocate(size, alignment, flags, kind, request)
                     : ph_allocate(to, size, alignment, flags);
}
