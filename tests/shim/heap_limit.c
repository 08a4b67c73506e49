/* PHALLOC_LIMIT. */
#include "tests/shim/support.h"

#define LIMITED(name) SCENARIO_WITH(name, NO_CONTROL, "PHALLOC_LIMIT=64M", NULL)

static const size_t limit = 64 * MIB;

static void **fill_to_the_limit(size_t size) {
    size_t count;
    void **blocks = allocate_until_refused(size, &count);
    CHECK_BETWEEN(count * size, limit * 3 / 4, limit);
    return blocks;
}

LIMITED(the_limit_holds_for_every_size_and_freed_memory_serves_again) {
    for (size_t size = 128; size <= 4 * MIB; size *= 8)
        free_many(fill_to_the_limit(size));
    CHECK_AT_MOST(status_bytes("VmHWM:"), limit + limit / 4);
}

LIMITED(every_way_to_allocate_meets_the_limit) {
    void *block = allocate_filled(limit / 2, 1);
    CHECK_NO_MEMORY(malloc(limit / 2 + MIB));
    CHECK_NO_MEMORY(calloc(limit, 1));
    CHECK_NO_MEMORY(memalign(MIB, limit));
    CHECK_NO_MEMORY(realloc(block, limit + MIB));
    CHECK(is_filled(block, limit / 2, 1));
}

/* Leaves this thread's cache with blocks of every size. */
static void fill_cache(void *unused) {
    (void)unused;
    for (size_t size = 16; size <= 256 * KIB; size += size / 8)
        free_many(allocate_many(32, size));
}

LIMITED(cached_memory_is_released_before_a_request_fails) {
    fill_cache(NULL);
    free(allocate_filled(limit - 2 * MIB, 1));
}

LIMITED(memory_freed_by_threads_that_now_sleep_is_available) {
    for (int i = 0; i < 2; i++)
        run_then_sleep(fill_cache, NULL);
    free_many(fill_to_the_limit(MIB));
}
