/* An allocator that phalloc hides, but whose own interface the program still calls. */
#include "tests/shim/modules/modules.h"

#include <errno.h>
#include <malloc.h>
#include <stdlib.h>
#include <sys/mman.h>

/* Reading through one of these blocks, or just before it, would fault. */
static void *allocate(void) {
    char *pages = mmap(NULL, 1 << 20, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return pages + (1 << 19);
}

struct other_allocator other_allocator = {allocate, 0};

void free(void *block) {
    other_allocator.frees += block != NULL;
    errno = EIO;
}

void *realloc(void *block, size_t size) {
    return size <= OTHER_BLOCK_SIZE ? block : NULL;
}

size_t malloc_usable_size(void *block) {
    return block ? OTHER_BLOCK_SIZE : 0;
}
