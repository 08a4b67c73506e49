#include "lib/heap/managed.h"

#include "lib/base/options.h"
#include "lib/heap/sample.h"

void ph_managed_pace(enum ph_kind kind, size_t size) {
    const size_t used = ph_used_bytes(&ph_ordinary_space);
    if (size < ph_excess(ph_load(&ph_hooks.pace_at), used))
        return;
    /* Only the program's own collectable blocks call for a cycle while leaks are looked for. */
    if (ph_hooks.pace && (kind != PH_KIND_WATCHED || ph_options.gc == PH_GC_COLLECT))
        ph_hooks.pace(size);
}

void *ph_managed_allocate_slow(enum ph_kind kind, size_t request, size_t alignment) {
    const size_t size = ph_padded(kind, request);
    const bool zeroed = kind != PH_KIND_POINTER_FREE;
    const bool is_sample = !ph_is_large(size, alignment) && ph_sample_is_due(request);
    if (ph_options.sample && !is_sample && alignment <= PH_MIN_ALIGNMENT) {
        void *block = ph_managed_pop(ph_thread_caches[kind], kind, request);
        if (block)
            return block;
    }
    ph_managed_pace(kind, size);
    if (ph_is_large(size, alignment))
        return ph_supply_large(&ph_ordinary_space, kind, size, alignment, zeroed);
    const size_t size_class = ph_class_of_aligned(size, alignment);
    if (is_sample)
        return ph_sample_allocate(kind, size_class, request,
                                  zeroed ? ph_classes[size_class].size : 0);
    return zeroed ? ph_supply_zeroed(&ph_ordinary_space, kind, size_class, PH_NO_BORROWING,
                                     ph_classes[size_class].size)
                  : ph_supply_in_class(&ph_ordinary_space, kind, size_class, PH_NO_BORROWING);
}

PH_NOINLINE void *ph_watched_allocate_aligned(size_t request, size_t alignment,
                                              const void *caller) {
    void *block = ph_managed_allocate_slow(PH_KIND_WATCHED, request, alignment);
    return ph_watched_noted(block, request, caller);
}

PH_INLINE void *allocate_watched(size_t request, const void *caller, bool noted) {
    void *block = ph_managed_allocate_cached(PH_KIND_WATCHED, request);
    if (PH_UNLIKELY(!block))
        return ph_watched_allocate_aligned(request, PH_MIN_ALIGNMENT, caller);
    return noted ? ph_watched_noted(block, request, caller) : block;
}

static PH_NOINLINE void *allocate_noted(size_t request, const void *caller) {
    return allocate_watched(request, caller, true);
}

/* Without a note to take, it needs no stack frame. */
void *ph_watched_allocate(size_t request, const void *caller) {
    return ph_hooks.note ? allocate_noted(request, caller)
                         : allocate_watched(request, caller, false);
}
