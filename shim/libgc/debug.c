/* What programs compiled with GC_DEBUG call. Their blocks are ordinary: no header, no guards. */
#include "shim/libgc/internal.h"

#include <stdatomic.h>

#define CALL_SITE PH_IGNORED const char *file, PH_IGNORED int line

static void admit_no_guards(void) {
    static atomic_bool admitted;
    if (!admitted && !atomic_exchange(&admitted, true))
        PH_LIBGC_WARN("phalloc does not check debug objects for overwrites", 0);
}

void *GC_debug_malloc(size_t size, CALL_SITE) {
    admit_no_guards();
    return GC_malloc(size);
}

void *GC_debug_malloc_atomic(size_t size, CALL_SITE) {
    admit_no_guards();
    return GC_malloc_atomic(size);
}

void *GC_debug_malloc_uncollectable(size_t size, CALL_SITE) {
    admit_no_guards();
    return GC_malloc_uncollectable(size);
}

void *GC_debug_malloc_atomic_uncollectable(size_t size, CALL_SITE)
    PH_SAME_AS(GC_debug_malloc_uncollectable);
void *GC_debug_malloc_ignore_off_page(size_t size, CALL_SITE) PH_SAME_AS(GC_debug_malloc);
void *GC_debug_malloc_atomic_ignore_off_page(size_t size, CALL_SITE)
    PH_SAME_AS(GC_debug_malloc_atomic);

void *GC_debug_malloc_replacement(size_t size) {
    return GC_debug_malloc(size, NULL, 0);
}

char *GC_debug_strdup(const char *text, CALL_SITE) {
    admit_no_guards();
    return GC_strdup(text);
}

char *GC_debug_strndup(const char *text, size_t limit, CALL_SITE) {
    admit_no_guards();
    return GC_strndup(text, limit);
}

void *GC_debug_realloc(void *block, size_t size, CALL_SITE) {
    admit_no_guards();
    return GC_realloc(block, size);
}

void *GC_debug_realloc_replacement(void *block, size_t size) {
    return GC_debug_realloc(block, size, NULL, 0);
}

void GC_debug_free(void *block) {
    GC_free(block);
}

/* Whether `address` is in, or just past the end of, the block that holds `inside`. */
static bool is_within_reach(const void *address, const void *inside) {
    size_t size;
    const void *block = phalloc_gc_base(inside, &size);
    return block != NULL && (uintptr_t)address - (uintptr_t)block <= size;
}

void *GC_same_obj(void *address, void *other) {
    const void *before_other = (const void *)((uintptr_t)other - 1);
    if (is_within_reach(address, other) || is_within_reach(address, before_other) ||
        (!phalloc_owns(address) && !phalloc_owns(other)))
        return address;
    ph_libgc_abort("GC_same_obj test failed");
}

void *GC_pre_incr(void **pointer, ptrdiff_t distance) {
    return *pointer = GC_same_obj((char *)*pointer + distance, *pointer);
}

void *GC_post_incr(void **pointer, ptrdiff_t distance) {
    void *before = *pointer;
    GC_pre_incr(pointer, distance);
    return before;
}

/* Every displacement is valid. */
void *GC_is_valid_displacement(void *address) {
    return address;
}
