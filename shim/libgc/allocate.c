/* Blocks. The common calls compile to one jump into phalloc. */
#include "shim/libgc/internal.h"

#include <errno.h>
#include <stdint.h>
#include <string.h>

/* The kinds that every bdwgc has. A program cannot add more here. */
enum { KIND_ATOMIC, KIND_NORMAL, KIND_UNCOLLECTABLE, KIND_ATOMIC_UNCOLLECTABLE };

/* As in bdwgc, a batch is about a page: one that lies unused then wastes little. */
enum { BATCH_BYTES = 4096, SMALLEST_BLOCK = 16 };

void *GC_malloc(size_t size) {
    return phalloc_gc_malloc(size);
}

void *GC_malloc_atomic(size_t size) {
    return phalloc_gc_malloc_pointer_free(size);
}

void *GC_malloc_uncollectable(size_t size) {
    return phalloc_gc_malloc_uncollectable(size);
}

void *GC_malloc_atomic_uncollectable(size_t size) PH_SAME_AS(GC_malloc_uncollectable);
void *GC_malloc_ignore_off_page(size_t size) PH_SAME_AS(GC_malloc);
void *GC_malloc_atomic_ignore_off_page(size_t size) PH_SAME_AS(GC_malloc_atomic);
void *GC_malloc_stubborn(size_t size) PH_SAME_AS(GC_malloc);

void *GC_malloc_kind(size_t size, int kind) {
    switch (kind) {
    case KIND_ATOMIC:
        return phalloc_gc_malloc_pointer_free(size);
    case KIND_NORMAL:
        return phalloc_gc_malloc(size);
    case KIND_UNCOLLECTABLE:
    case KIND_ATOMIC_UNCOLLECTABLE:
        return phalloc_gc_malloc_uncollectable(size);
    default:
        ph_libgc_abort("Unknown kind of object");
    }
}

void *GC_generic_malloc(size_t size, int kind) PH_SAME_AS(GC_malloc_kind);

/* Linked in the order of allocation, which is mostly that of their addresses. */
void *GC_malloc_many(size_t size) {
    if (size < SMALLEST_BLOCK)
        size = SMALLEST_BLOCK;
    void **first = phalloc_gc_malloc(size);
    void **last = first;
    for (size_t count = BATCH_BYTES / size; last != NULL && count > 1; count--)
        last = *last = phalloc_gc_malloc(size);
    return first;
}

static bool is_power_of_two(size_t value) {
    return value != 0 && (value & (value - 1)) == 0;
}

void *GC_memalign(size_t alignment, size_t size) {
    if (alignment <= SMALLEST_BLOCK)
        return phalloc_gc_malloc(size);
    return phalloc_gc_aligned_alloc(PHALLOC_GC_COLLECTABLE, alignment, size);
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
    char *copy = phalloc_gc_malloc_pointer_free(length + 1);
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

void *GC_realloc(void *block, size_t size) {
    return phalloc_gc_realloc(block, size);
}

void GC_free(void *block) {
    phalloc_gc_free(block);
}

/* A typed block is searched whole, which finds every pointer that its descriptor would. */
gc_word GC_make_descriptor(PH_IGNORED const gc_word *bitmap, size_t length) {
    return length * sizeof(gc_word);
}

void *GC_malloc_explicitly_typed(size_t size, PH_IGNORED gc_word descriptor) {
    return phalloc_gc_malloc(size);
}

void *GC_malloc_explicitly_typed_ignore_off_page(size_t size, gc_word descriptor)
    PH_SAME_AS(GC_malloc_explicitly_typed);

void *GC_calloc_explicitly_typed(size_t count, size_t size, PH_IGNORED gc_word descriptor) {
    size_t total;
    return phalloc_gc_malloc(__builtin_mul_overflow(count, size, &total) ? SIZE_MAX : total);
}

void *GC_base(void *address) {
    return phalloc_gc_base(address, NULL);
}

size_t GC_size(const void *block) {
    size_t size;
    return phalloc_gc_base(block, &size) != NULL ? size : 0;
}

int GC_is_heap_ptr(const void *address) {
    return phalloc_owns(address);
}
