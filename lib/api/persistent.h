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

static inline struct ph_region *ph_as_region(const phalloc_heap *heap) {
    return (struct ph_region *)((uintptr_t)heap - 1);
}

/* Whether a handle is a live region's. It is false after destruction, until the next creation. */
static inline bool ph_is_live_region(const phalloc_heap *heap) {
    return ph_names_region(heap) && ph_region_is_live(ph_as_region(heap));
}

static inline struct ph_persistent *ph_as_heap(const phalloc_heap *heap) {
    return (struct ph_persistent *)heap;
}

/* Sets errno and this thread's last error, and returns -1. `path` may be NULL. */
int ph_fail_with(const char *path, const struct ph_error *error);

/* As ph_fail_with, for a fixed message. */
int ph_refuse(const char *path, int code, const char *clause);

/* Whether a handle is an open heap's. It is false after closing, until the next opening. */
static inline bool ph_is_open(const phalloc_heap *heap) {
    return heap && !ph_names_region(heap) && ph_as_heap(heap)->is_open;
}

#define PH_UNKNOWN_OPTIONS "the options have a flag or a field that this phalloc does not know"

static inline int ph_refuse_null(void) {
    return ph_refuse(NULL, EINVAL, "an argument is NULL, or the heap is closed");
}

/* Fails a call whose heap is not an open persistent one, or else whose other argument is NULL. */
static inline int ph_refuse_heap(const phalloc_heap *heap) {
    if (!ph_names_region(heap))
        return ph_refuse_null();
    return ph_is_live_region(heap)
               ? ph_refuse(NULL, ENOTSUP, "the call needs a persistent heap, and this is a region")
               : ph_refuse(NULL, EINVAL, "the region has been destroyed");
}

/* Returns a public function's result: 0, or -1 with the error recorded. */
static inline int ph_result(const phalloc_heap *heap, bool succeeded,
                            const struct ph_error *error) {
    return succeeded ? 0 : ph_fail_with(ph_as_heap(heap)->pager.file.path, error);
}
