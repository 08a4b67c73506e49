/* What the public functions on persistent heaps and regions share. */
#pragma once

#include "lib/api/phalloc.h"
#include "lib/heap/region.h"
#include "lib/persist/heap/persistent.h"

/* A region's handle is odd, so it takes no load to tell it from a persistent heap's. */
static inline bool ph_names_region(const phalloc_heap *heap) {
    return (uintptr_t)heap & 1;
}

static inline phalloc_heap *ph_region_handle(const struct ph_region *region) {
    return (phalloc_heap *)((uintptr_t)region + 1);
}

static inline struct ph_region *ph_region_inside(const phalloc_heap *heap) {
    return (struct ph_region *)((uintptr_t)heap - 1);
}

/* A region that has been destroyed is noticed until another is created. */
static inline bool ph_is_live_region(const phalloc_heap *heap) {
    return ph_names_region(heap) && ph_region_is_live(ph_region_inside(heap));
}

static inline struct ph_persistent *ph_inside(const phalloc_heap *heap) {
    return (struct ph_persistent *)heap;
}

/* Sets errno and this thread's last error, and returns -1. `path` may be NULL. */
int ph_report(const char *path, const struct ph_error *error);

/* The same for a fixed clause. */
int ph_refuse(const char *path, int code, const char *clause);

/* A heap that has been closed is noticed until another is opened. */
static inline bool ph_is_open(const phalloc_heap *heap) {
    return heap && !ph_names_region(heap) && ph_inside(heap)->is_open;
}

#define PH_UNKNOWN_OPTIONS "the options have a flag or a field that this phalloc does not know"

static inline int ph_refuse_null(void) {
    return ph_refuse(NULL, EINVAL, "an argument is NULL, or the heap is closed");
}

/* For a call whose heap, or else some other argument, will not do. */
static inline int ph_refuse_heap(const phalloc_heap *heap) {
    if (!ph_names_region(heap))
        return ph_refuse_null();
    return ph_is_live_region(heap)
               ? ph_refuse(NULL, ENOTSUP, "the call needs a persistent heap, and this is a region")
               : ph_refuse(NULL, EINVAL, "the region has been destroyed");
}

static inline int ph_outcome(const phalloc_heap *heap, bool succeeded,
                             const struct ph_error *error) {
    return succeeded ? 0 : ph_report(ph_inside(heap)->pager.file.path, error);
}
