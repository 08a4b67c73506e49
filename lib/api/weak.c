/* The finalizers, weak links, weak references, ephemerons and owned stacks of phalloc.h. */
#include "lib/gc/weak/weak.h"
#include "lib/api/failure.h"
#include "lib/api/phalloc.h"
#include "lib/heap/heap.h"
#include "lib/heap/space/hooks.h"

#include <string.h>

#define SAME(a, b) ((int)(a) == (int)(b))
_Static_assert(SAME(PHALLOC_FINALIZE_IN_ORDER, PH_IN_ORDER) &&
                   SAME(PHALLOC_FINALIZE_IN_ORDER_IGNORING_SELF, PH_IN_ORDER_IGNORING_SELF) &&
                   SAME(PHALLOC_FINALIZE_LAST, PH_AFTER_ALL_OTHERS) &&
                   SAME(PHALLOC_LINK_LONG, PH_LINK_LONG),
               "these values are passed on as they are");

static bool is_collectable(const void *block) {
    size_t usable;
    enum ph_kind kind;
    return block && ph_heap_find(block, &usable, &kind) == block && ph_kinds[kind].is_from_gc_api &&
           !ph_kinds[kind].is_root;
}

int phalloc_gc_set_finalizer(void *block, const phalloc_finalizer *finalizer,
                             phalloc_finalizer *previous) {
    struct ph_finalizer swapped = {0};
    if (finalizer && finalizer->run)
        swapped = (struct ph_finalizer){finalizer->run, finalizer->data,
                                        (enum ph_finalizer_order)finalizer->order};
    if (!is_collectable(block) || (size_t)swapped.order > PH_AFTER_ALL_OTHERS)
        return ph_fail(EINVAL);
    ph_lock_briefly(&ph_collector_lock);
    const bool done = ph_finalizers_swap(block, &swapped);
    ph_unlock_briefly(&ph_collector_lock);
    if (!done)
        return ph_fail(ENOMEM);
    if (previous)
        *previous =
            (phalloc_finalizer){swapped.run, swapped.data, (phalloc_finalizer_order)swapped.order};
    return 0;
}

size_t phalloc_gc_run_finalizers(void) {
    return ph_finalizers_run(SIZE_MAX);
}

static bool is_link(void *const *link, phalloc_link_life life) {
    return link && (uintptr_t)link % sizeof *link == 0 && (size_t)life < PH_LINK_STRENGTHS;
}

int phalloc_gc_add_link(void **link, const void *target, phalloc_link_life life) {
    if (!is_link(link, life) || !target)
        return ph_fail(EINVAL);
    ph_lock_briefly(&ph_collector_lock);
    const int result = ph_links_add((enum ph_link_strength)life, link, target);
    ph_unlock_briefly(&ph_collector_lock);
    return result < 0 ? ph_fail(ENOMEM) : result;
}

void *phalloc_gc_remove_link(void **link, phalloc_link_life life) {
    if (!is_link(link, life))
        return NULL;
    ph_lock_briefly(&ph_collector_lock);
    void *target = ph_links_remove((enum ph_link_strength)life, link);
    ph_unlock_briefly(&ph_collector_lock);
    return target;
}

int phalloc_gc_move_link(void **from, void **to, phalloc_link_life life) {
    if (!is_link(to, life))
        return ph_fail(EINVAL);
    ph_lock_briefly(&ph_collector_lock);
    const int error = ph_links_move((enum ph_link_strength)life, from, to);
    ph_unlock_briefly(&ph_collector_lock);
    return error ? ph_fail(error) : 0;
}

/* Both public types are a struct ph_ephemeron, of which a weak reference has only the key. */
static void *new_ephemeron(size_t size, void *key, void *value) {
    void *ephemeron = phalloc_gc_malloc_pointer_free(size);
    if (!ephemeron)
        return NULL;
    memset(ephemeron, 0, size);
    return !key || ph_ephemerons_add(ephemeron, key, value) ? ephemeron : ph_fail_with_null(ENOMEM);
}

phalloc_weak *phalloc_weak_new(void *target) {
    return new_ephemeron(offsetof(struct ph_ephemeron, value), target, NULL);
}

void *phalloc_weak_get(const phalloc_weak *weak) {
    return phalloc_ephemeron_key((const phalloc_ephemeron *)weak);
}

phalloc_ephemeron *phalloc_ephemeron_new(void *key, void *value) {
    return key ? new_ephemeron(sizeof(struct ph_ephemeron), key, value) : ph_fail_with_null(EINVAL);
}

void *phalloc_ephemeron_key(const phalloc_ephemeron *ephemeron) {
    const struct ph_ephemeron *words = (const struct ph_ephemeron *)ephemeron;
    return ph_ephemeron_read(words, &words->key);
}

void *phalloc_ephemeron_value(const phalloc_ephemeron *ephemeron) {
    const struct ph_ephemeron *words = (const struct ph_ephemeron *)ephemeron;
    return ph_ephemeron_read(words, &words->value);
}

int phalloc_ephemeron_set_value(phalloc_ephemeron *ephemeron, void *value) {
    return ph_ephemeron_set_value((struct ph_ephemeron *)ephemeron, value) ? 0 : ph_fail(ENOENT);
}

static bool is_outside_heap(const char *start, size_t size) {
    return start && size <= UINTPTR_MAX - (uintptr_t)start && !phalloc_owns(start) &&
           !phalloc_owns(start + size - 1);
}

int phalloc_gc_set_stack(void *owner, const void *start, size_t size) {
    if (!is_collectable(owner) || (size && !is_outside_heap(start, size)))
        return ph_fail(EINVAL);
    ph_lock_briefly(&ph_collector_lock);
    const bool done =
        ph_stacks_set(owner, (struct ph_range){(uintptr_t)start, (uintptr_t)start + size});
    ph_unlock_briefly(&ph_collector_lock);
    return done ? 0 : ph_fail(ENOMEM);
}
