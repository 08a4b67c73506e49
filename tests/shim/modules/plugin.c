/* A plug-in that allocates and frees for its host. Its run path is its own directory. */
#include "tests/shim/modules/modules.h"
#include "tests/shim/support.h"

#include <dlfcn.h>

/* Weak, or the compiler could bind the call below by itself. */
__attribute__((weak)) const char *whose_symbol(void) {
    return "plug-in";
}

static const char *ask_whose_symbol(void) {
    return whose_symbol();
}

static void *allocate(size_t size, int way) {
    void *block = NULL;
    void *blocks[PLUGIN_WAYS_TO_ALLOCATE] = {malloc(size),
                                             calloc(1, size),
                                             __libc_malloc(size),
                                             memalign(64, size),
                                             valloc(size),
                                             pvalloc(size),
                                             aligned_alloc(16, 16 * size),
                                             posix_memalign(&block, 64, size) ? NULL : block};
    for (int i = 0; i < PLUGIN_WAYS_TO_ALLOCATE; i++) {
        if (i != way)
            free(blocks[i]);
    }
    return blocks[way];
}

static size_t resize_and_free(void *block, size_t size) {
    block = realloc(block, size);
    size_t usable = malloc_usable_size(block);
    free(block);
    return usable;
}

static bool can_open(const char *file, int flags) {
    return dlopen(file, flags) != NULL;
}

struct plugin plugin = {NULL, allocate, resize_and_free, ask_whose_symbol, can_open};

__attribute__((constructor)) static void start(void) {
    free(strdup("libc allocates this through the global scope"));
    plugin.made_by_constructor = malloc(1);
}
