#include "lib/persist/heap/roots.h"

#include "lib/base/options.h"

#include <string.h>

/* A copy for the collector, which scans the library's data but not the cached tables. */
static volatile uintptr_t malloc_heap_roots[PH_MAX_ROOTS];

static bool is_in_heap(const struct ph_persistent *heap, uintptr_t address) {
    const struct ph_range range = ph_range_below(heap, ph_slice_count(heap->space));
    return address >= range.from && address < range.to;
}

bool ph_root_at(struct ph_persistent *heap, size_t index, struct ph_root *root) {
    *root = (struct ph_root){0};
    if (heap->is_between_commits)
        return ph_persistent_is_healthy(heap);
    if (index >= PH_MAX_ROOTS)
        return true;
    const struct ph_root *stored = ph_page_cache_read(&heap->tables, index * sizeof *root);
    if (!stored)
        return false;
    *root = *stored;
    if (root->name[PH_ROOT_NAME_SIZE - 1] || (root->name[0] && !is_in_heap(heap, root->address)))
        return PH_DAMAGED(&heap->pager.error, "its table of roots makes no sense");
    return true;
}

static bool set_at(struct ph_persistent *heap, size_t index, struct ph_root root) {
    if (ph_backs_malloc(heap))
        malloc_heap_roots[index] = root.address;
    return ph_page_cache_write(&heap->tables, index * sizeof root, &root, sizeof root);
}

bool ph_roots_count(struct ph_persistent *heap, size_t *count) {
    struct ph_root root;
    for (*count = 0; ph_root_at(heap, *count, &root); ++*count) {
        if (!root.name[0])
            return true;
        if (ph_backs_malloc(heap))
            malloc_heap_roots[*count] = root.address;
    }
    return false;
}

/* Stops at the root with the name, or after the last. */
static bool find(struct ph_persistent *heap, const char *name, size_t *index,
                 struct ph_root *root) {
    if (!name || !name[0])
        return PH_FAIL(&heap->pager.error, EINVAL, "a root needs a name");
    if (strnlen(name, PH_ROOT_NAME_SIZE) == PH_ROOT_NAME_SIZE)
        return PH_FAIL(&heap->pager.error, ENAMETOOLONG, "a root's name can have only %d bytes",
                       PH_ROOT_NAME_SIZE - 1);
    for (*index = 0; ph_root_at(heap, *index, root); ++*index)
        if (!root->name[0] || strcmp(root->name, name) == 0)
            return true;
    return false;
}

bool ph_root_get(struct ph_persistent *heap, const char *name, void **address) {
    size_t index;
    struct ph_root root;
    if (!find(heap, name, &index, &root))
        return false;
    *address = root.name[0] ? (void *)root.address : NULL;
    return true;
}

static bool remove_at(struct ph_persistent *heap, size_t index) {
    size_t count;
    struct ph_root last;
    return ph_roots_count(heap, &count) && ph_root_at(heap, count - 1, &last) &&
           set_at(heap, index, last) && set_at(heap, count - 1, (struct ph_root){0});
}

bool ph_root_set(struct ph_persistent *heap, const char *name, const void *address) {
    struct ph_error *error = &heap->pager.error;
    size_t index;
    struct ph_root root;
    if (heap->backing.read_only)
        return ph_error_read_only(error);
    if (!find(heap, name, &index, &root))
        return false;
    if (!address)
        return !root.name[0] || remove_at(heap, index);
    if (!is_in_heap(heap, (uintptr_t)address))
        return PH_FAIL(error, EINVAL, "a root must point into its heap, and %p does not", address);
    if (index == PH_MAX_ROOTS)
        return PH_FAIL(error, EMLINK, "a heap can have only %d roots", PH_MAX_ROOTS);
    root = (struct ph_root){.address = (uintptr_t)address};
    memcpy(root.name, name, strlen(name));
    return set_at(heap, index, root);
}

bool ph_roots_forbid_commit(struct ph_persistent *heap) {
    struct ph_root first;
    return !ph_options.persist_interval && (!ph_root_at(heap, 0, &first) || first.name[0]);
}
