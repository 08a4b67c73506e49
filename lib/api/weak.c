/* The finalizers, weak references and weak links of phalloc.h. */
#include "lib/gc/weak/weak.h"
#include "lib/api/failure.h"
#include "lib/api/phalloc.h"
#include "lib/heap/heap.h"
#include "lib/heap/space/hooks.h"

#define SAME(a, b) ((int)(a) == (int)(b))
_Static_assert(SAME(PHALLOC_FINALIZE_IN_ORDER, PH_IN_ORDER) &&
                   SAME(PHALLOC_FINALIZE_IN_ORDER_IGNORING_SELF, PH_IN_ORDER_IGNORING_SELF) &&
                   SAME(PHALLOC_LINK_LONG, PH_LINK_LONG),
               "these values are passed on as they are");

static bool can_be_finalized(const void *block) {
    size_t usable;
    enum ph_kind kind;
    return block && ph_heap_find(block, &usable, &kind) == block && ph_kinds[kind].is_from_gc_api;
}

int phalloc_gc_set_finalizer(void *block, const phalloc_finalizer *finalizer,
                             phalloc_finalizer *previous) {
    struct ph_finalizer swapped = {0};
    if (finalizer && finalizer->run)
        swapped = (struct ph_finalizer){finalizer->run, finalizer->data,
                                        (enum ph_finalizer_order)finalizer->order};
    if (!can_be_finalized(block) || (size_t)swapped.order > PH_IN_ORDER_IGNORING_SELF)
        return ph_fail(EINVAL);
    ph_lock(&ph_collector_lock);
    const bool done = ph_finalizers_swap(block, &swapped);
    ph_unlock(&ph_collector_lock);
    if (!done)
        return ph_fail(ENOMEM);
    if (previous)
        *previous =
            (phalloc_finalizer){swapped.run, swapped.data, (phalloc_finalizer_order)swapped.order};
    return 0;
}

size_t phalloc_gc_run_finalizers(void) {
    return ph_finalizers_run();
}

static bool is_link(void *const *link, phalloc_link_life life) {
    return link && (uintptr_t)link % sizeof *link == 0 && (size_t)life < PH_LINK_STRENGTHS;
}

int phalloc_gc_add_link(void **link, const void *target, phalloc_link_life life) {
    if (!is_link(link, life) || !target)
        return ph_fail(EINVAL);
    ph_lock(&ph_collector_lock);
    const int result = ph_links_add((enum ph_link_strength)life, link, target);
    ph_unlock(&ph_collector_lock);
    return result < 0 ? ph_fail(ENOMEM) : result;
}

void *phalloc_gc_remove_link(void **link, phalloc_link_life life) {
    if (!is_link(link, life))
        return NULL;
    ph_lock(&ph_collector_lock);
    void *target = ph_links_remove((enum ph_link_strength)life, link);
    ph_unlock(&ph_collector_lock);
    return target;
}

struct phalloc_weak {
    void *target;
};

phalloc_weak *phalloc_weak_new(void *target) {
    phalloc_weak *weak = phalloc_gc_malloc_pointer_free(sizeof *weak);
    if (!weak)
        return NULL;
    weak->target = target;
    return !target || phalloc_gc_add_link(&weak->target, target, PHALLOC_LINK_SHORT) >= 0 ? weak
                                                                                          : NULL;
}

/* Needs no lock: a cycle clears links only while threads are stopped, and scans their registers. */
void *phalloc_weak_get(const phalloc_weak *weak) {
    return *(void *const volatile *)&weak->target;
}
