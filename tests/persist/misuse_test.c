/* Bad frees in a persistent heap: every one aborts, with default settings. */
#include "tests/persist/support/heaps.h"

#include <pthread.h>
#include <stdlib.h>

#define ALREADY_FREE "already free"
#define NOT_A_BLOCK "not the start of a block"

enum { BLOCKS = 300 };

static const size_t sizes[] = {16, 48, 8192, 100 * PH_KIB, PH_MIB};
static phalloc_heap *heap;

static void resize(void *block) {
    phalloc_heap_realloc(heap, block, 40);
}

static void (*const calls[])(void *) = {free, phalloc_heap_free, resize};

static void assert_all_abort(void *block, const char *complaint) {
    for (size_t call = 0; call < COUNT(calls); call++)
        assert_aborts(calls[call], block, complaint);
}

static void *free_on_thread(void *block) {
    free(block);
    return NULL;
}

FILE_TEST(a_second_free_aborts_however_long_after_and_from_any_thread) {
    static char *blocks[BLOCKS];
    heap = OPEN();
    for (size_t index = 0; index < COUNT(sizes); index++) {
        const size_t count = sizes[index] < PH_MIB / 16 ? BLOCKS : 24;
        for (size_t each = 0; each < count; each++)
            blocks[each] = allocate(heap, sizes[index]);
        pthread_t thread;
        REQUIRE(pthread_create(&thread, NULL, free_on_thread, blocks[3]) == 0);
        REQUIRE(pthread_join(thread, NULL) == 0);
        for (size_t each = 1; each < count; each += each == 1 ? 4 : 2)
            free(blocks[each]);
        assert_all_abort(blocks[1], ALREADY_FREE);
        assert_all_abort(blocks[3], ALREADY_FREE);
        assert_all_abort(blocks[count - 21], ALREADY_FREE);
    }
}

FILE_TEST(bad_frees_of_blocks_from_an_earlier_run_abort) {
    char *kept[COUNT(sizes)], *freed[COUNT(sizes)];
    heap = OPEN();
    for (size_t index = 0; index < COUNT(sizes); index++) {
        kept[index] = allocate(heap, sizes[index]);
        freed[index] = allocate(heap, sizes[index]);
        allocate(heap, sizes[index]);
    }
    for (size_t index = 0; index < COUNT(sizes); index++)
        free(freed[index]);
    succeeds(phalloc_close(heap));
    heap = OPEN();
    for (size_t index = 0; index < COUNT(sizes); index++) {
        assert_all_abort(freed[index], ALREADY_FREE);
        assert_all_abort(kept[index] + sizes[index] / 2, NOT_A_BLOCK);
        assert_all_abort(kept[index] + 1, NOT_A_BLOCK);
    }
    for (size_t index = 0; index < COUNT(sizes); index++)
        free(kept[index]);
    succeeds(phalloc_close(heap));
}

FILE_TEST(a_free_of_a_cached_block_that_was_never_handed_out_aborts) {
    heap = OPEN();
    assert_all_abort((char *)allocate(heap, 48) + 48, ALREADY_FREE);
}
