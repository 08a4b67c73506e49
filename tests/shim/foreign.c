/* Blocks from another allocator go back to it. misuse.c has the pointers that are nobody's. */
#include "tests/shim/modules/modules.h"
#include "tests/shim/support.h"

#include <dlfcn.h>

SCENARIO_WITH(blocks_of_a_later_allocator_go_back_to_it, NO_CONTROL, NULL, "other_allocator") {
    const struct other_allocator *other = find_symbol(RTLD_DEFAULT, "other_allocator");
    void *block = other->allocate();
    CHECK_EQUAL(malloc_usable_size(block), OTHER_BLOCK_SIZE);
    CHECK(realloc(block, 1) == block);
    errno = EDOM;
    free(block);
    CHECK_EQUAL(errno, EDOM);
    CHECK(realloc(other->allocate(), 0) == NULL);
    churn(1000);
    CHECK_EQUAL(other->frees, 2);
}

static void check_blocks_go_back_to_glibc(bool after_dlopen) {
    /* For a library that comes after phalloc, the next definition is glibc's. */
    __typeof__(find_next) *look_up = find_symbol(RTLD_DEFAULT, "find_next");
    void *(*glibc_malloc)(size_t) = look_up("malloc");
    struct mallinfo2 (*glibc_mallinfo)(void) = look_up("mallinfo2");
    if (after_dlopen)
        open_module("plugin", RTLD_NOW);

    FOR_EACH_SIZE(size) {
        void *block = memset(glibc_malloc(size), 3, size);
        CHECK(!phalloc_owns(block) && malloc_usable_size(block) >= size);
        block = realloc(block, 2 * size);
        CHECK(is_filled(block, size, 3));
        free(block);
    }
    CHECK_AT_MOST(glibc_mallinfo().uordblks + glibc_mallinfo().hblkhd, 16 * KIB);
}

SCENARIO_WITH(blocks_of_glibc_go_back_to_it, NO_CONTROL, NULL, "meddler") {
    check_blocks_go_back_to_glibc(false);
}

SCENARIO_WITH(blocks_of_glibc_go_back_to_it_after_dlopen, NO_CONTROL, NULL, "meddler") {
    check_blocks_go_back_to_glibc(true);
}
