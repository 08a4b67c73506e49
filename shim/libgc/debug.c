/* What programs compiled with GC_DEBUG call. Their blocks are ordinary: no header, no guards. */
#include "shim/libgc/internal.h"

#define CALL_SITE PH_IGNORED const char *file, PH_IGNORED int line

const size_t GC_debug_header_size = 0;

size_t GC_get_debug_header_size(void) {
    return 0;
}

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

void *GC_debug_malloc_atomic_uncollectable(size_t size, CALL_SITE) {
    admit_no_guards();
    return GC_malloc_atomic_uncollectable(size);
}

void *GC_debug_generic_or_special_malloc(size_t size, int kind, CALL_SITE) {
    admit_no_guards();
    return GC_malloc_kind(size, kind);
}

void *GC_debug_malloc_stubborn(size_t size, CALL_SITE) PH_SAME_AS(GC_debug_malloc);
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
