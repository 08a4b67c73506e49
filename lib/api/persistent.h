/* What the public functions on persistent heaps share. */
#pragma once

#include "lib/api/phalloc.h"
#include "lib/persist/persistent.h"

static inline struct ph_persistent *ph_inside(const phalloc_heap *heap) {
    return (struct ph_persistent *)heap;
}

/* Sets errno and this thread's last error, and returns -1. `path` may be NULL. */
int ph_report(const char *path, const struct ph_trouble *trouble);

/* The same for a fixed clause. */
int ph_refuse(const char *path, int error, const char *clause);

/* A heap that has been closed is noticed until another is opened. */
static inline bool ph_is_open(const phalloc_heap *heap) {
    return heap && ph_inside(heap)->is_open;
}

#define PH_UNKNOWN_OPTIONS "the options have a flag or a field that this phalloc does not know"

static inline int ph_refuse_null(void) {
    return ph_refuse(NULL, EINVAL, "an argument is NULL, or the heap is closed");
}

static inline int ph_outcome(const phalloc_heap *heap, bool succeeded,
                             const struct ph_trouble *trouble) {
    return succeeded ? 0 : ph_report(ph_inside(heap)->store.disk.path, trouble);
}
