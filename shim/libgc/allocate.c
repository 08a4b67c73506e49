/* Blocks. The common calls compile to one jump into phalloc. */
#include "shim/libgc/internal.h"

#include <errno.h>
#include <stdint.h>
#include <string.h>

enum { GRANULE = 16, MAX_MAPPED_SIZE = 2048 };

PH_DEFINE_SETTING(int, all_interior_pointers, 1)

void *GC_malloc(size_t size) {
    return ph_runtime->allocate_scanned(ph_libgc_padded(size));
}

void *GC_malloc_atomic(size_t size) {
    return ph_runtime->allocate_pointer_free(ph_libgc_padded(size));
}

PH_DEFINE_SETTING(gc_word, non_gc_bytes, 0)

static bool is_uncollectable(enum ph_kind kind) {
    return kind == PH_KIND_UNCOLLECTABLE || kind == PH_KIND_MANUAL;
}

static void count_uncollectable(size_t added, size_t taken) {
    __atomic_fetch_add(&GC_non_gc_bytes, added - taken, __ATOMIC_RELAXED);
}

static void *counted(void *block) {
    count_uncollectable(GC_size(block), 0);
    return block;
}

void *GC_malloc_uncollectable(size_t size) {
    return counted(phalloc_gc_malloc_uncollectable(size));
}

/* Such a block is just like one from malloc. */
void *GC_malloc_atomic_uncollectable(size_t size) {
    return counted(ph_runtime->allocate(ph_libgc_padded(size), PH_KIND_MANUAL, GRANULE));
}

void *GC_malloc_ignore_off_page(size_t size) PH_SAME_AS(GC_malloc);
void *GC_malloc_atomic_ignore_off_page(size_t size) PH_SAME_AS(GC_malloc_atomic);
void *GC_malloc_stubborn(size_t size) PH_SAME_AS(GC_malloc);

void *GC_malloc_kind(size_t size, int kind) {
    switch (kind) {
    case PH_ATOMIC:
        return ph_runtime->allocate_pointer_free(ph_libgc_padded(size));
    case PH_NORMAL:
        return ph_runtime->allocate_scanned(ph_libgc_padded(size));
    case PH_UNCOLLECTABLE:
        return GC_malloc_uncollectable(size);
    case PH_ATOMIC_UNCOLLECTABLE:
        return GC_malloc_atomic_uncollectable(size);
    default:
        return ph_libgc_allocate_custom(ph_libgc_padded(size), kind);
    }
}

/* The kind alone decides whether a block is collected. */
void *GC_malloc_kind_global(size_t size, int kind) PH_SAME_AS(GC_malloc_kind);
void *GC_generic_malloc(size_t size, int kind) PH_SAME_AS(GC_malloc_kind);
void *GC_generic_malloc_ignore_off_page(size_t size, int kind) PH_SAME_AS(GC_malloc_kind);
void *GC_generic_malloc_uncollectable(size_t size, int kind) PH_SAME_AS(GC_malloc_kind);
void *GC_generic_or_special_malloc(size_t size, int kind) PH_SAME_AS(GC_malloc_kind);

/* The links of a program's own kind may not be traced, so such a list has one block. */
void GC_generic_malloc_many(size_t size, int kind, void **list) {
    size = ph_max(size, GRANULE);
    if (kind == PH_NORMAL || kind == PH_ATOMIC) {
        ph_runtime->allocate_list(size, kind == PH_NORMAL, list);
        return;
    }
    void **block = kind < PH_FIRST_CUSTOM_KIND ? GC_malloc_kind(size, kind)
                                               : ph_libgc_allocate_custom(size, kind);
    if (block != NULL)
        *block = NULL;
    *list = block;
}

void *GC_malloc_many(size_t size) {
    void *list;
    GC_generic_malloc_many(ph_libgc_padded(size), PH_NORMAL, &list);
    return list;
}

static bool is_power_of_two(size_t value) {
    return value != 0 && (value & (value - 1)) == 0;
}

void *GC_memalign(size_t alignment, size_t size) {
    if (alignment <= GRANULE)
        return GC_malloc(size);
    if (!is_power_of_two(alignment))
        return NULL;
    return ph_runtime->allocate(ph_libgc_padded(size), PH_KIND_UNPADDED, alignment);
}

int GC_posix_memalign(void **result, size_t alignment, size_t size) {
    if (alignment < sizeof(void *) || !is_power_of_two(alignment))
        return EINVAL;
    void *block = GC_memalign(alignment, size);
    if (block == NULL)
        return ENOMEM;
    *result = block;
    return 0;
}

static char *copy_text(const char *text, size_t length) {
    char *copy = GC_malloc_atomic(length + 1);
    if (copy == NULL) {
        errno = ENOMEM;
        return NULL;
    }
    memcpy(copy, text, length);
    copy[length] = '\0';
    return copy;
}

char *GC_strdup(const char *text) {
    return text == NULL ? NULL : copy_text(text, strlen(text));
}

char *GC_strndup(const char *text, size_t limit) {
    return copy_text(text, strnlen(text, limit));
}

static PH_NOINLINE void *resize_any(void *block, size_t size, size_t *old_size) {
    enum ph_kind kind = PH_KIND_UNPADDED;
    ph_runtime->find(block, old_size, &kind);
    void *resized = phalloc_gc_realloc(block, size);
    if (resized != NULL && is_uncollectable(kind))
        count_uncollectable(GC_size(resized), *old_size);
    if (resized != NULL && resized != block && kind == PH_KIND_TYPED)
        ph_libgc_watch(resized, GC_get_kind_and_size(resized, NULL));
    return resized;
}

void *GC_realloc(void *block, size_t size) {
    if (block == NULL)
        return GC_malloc(size);
    if (size == 0) {
        GC_free(block);
        return NULL;
    }
    size_t old_size = 0, padded = ph_libgc_padded(size);
    char *resized = ph_runtime->resize_cached(block, padded, &old_size);
    if (resized == NULL && (resized = resize_any(block, padded, &old_size)) == NULL)
        return NULL;
    /* The added byte may become part of the block again, which must then find it zero. */
    if (padded > size && padded <= old_size)
        resized[size] = 0;
    if (resized != block)
        ph_libgc_count_freed(old_size);
    return resized;
}

static PH_NOINLINE size_t free_any(void *block) {
    size_t size = 0;
    enum ph_kind kind;
    if (ph_runtime->find(block, &size, &kind) != NULL && is_uncollectable(kind))
        count_uncollectable(0, size);
    phalloc_gc_free(block);
    return size;
}

void GC_free(void *block) {
    size_t size = ph_runtime->free_cached(block);
    ph_libgc_count_freed(size != 0 ? size : free_any(block));
}

void *GC_base(void *address) {
    return phalloc_gc_base(address, NULL);
}

size_t GC_size(const void *block) {
    size_t size;
    return phalloc_gc_base(block, &size) != NULL ? size : 0;
}

int GC_get_kind_and_size(const void *block, size_t *size) {
    size_t usable = 0;
    enum ph_kind kind = PH_KIND_MANUAL;
    ph_runtime->find(block, &usable, &kind);
    if (size != NULL)
        *size = usable;
    if (ph_kinds[kind].is_typed)
        return ph_libgc_kind_of_type(ph_runtime->type_of(block));
    if (ph_kinds[kind].is_root)
        return PH_UNCOLLECTABLE;
    if (!ph_kinds[kind].is_from_gc_api)
        return PH_ATOMIC_UNCOLLECTABLE;
    return ph_kinds[kind].is_scanned ? PH_NORMAL : PH_ATOMIC;
}

size_t GC_get_size_map_at(int size) {
    if (size < 0 || size > MAX_MAPPED_SIZE)
        return SIZE_MAX;
    return ph_classes[ph_class_of(ph_libgc_padded((size_t)size))].size;
}

int GC_is_heap_ptr(const void *address) {
    return phalloc_owns(address);
}
