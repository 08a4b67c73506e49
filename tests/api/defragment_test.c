/* Defragmentation. modes_test.sh runs these again with the options that change how blocks are kept.
 */
#include "tests/api/support.h"
#include "tests/heap/support/choices.h"

#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/wait.h>

/* The size fits one class with the collector's padding or without, and a span has 256 or more. */
enum { COUNT = 40000, SIZE = 200, SPAN = 65536 };

struct cache {
    phalloc_heap *heap; /* or NULL */
    struct choices choices;
    size_t moves;
    uint64_t *blocks[COUNT];
};

static struct cache caches[3], *const cache = caches;

static void add_entry(struct cache *own, size_t index) {
    uint64_t *block = own->heap ? phalloc_heap_malloc(own->heap, SIZE) : malloc(SIZE);
    for (size_t word = 0; word < SIZE / sizeof *block; word++)
        block[word] = index << 8 | word;
    own->blocks[index] = block;
}

static void *fill(void *own) {
    for (size_t index = 0; index < COUNT; index++)
        if (!((struct cache *)own)->blocks[index])
            add_entry(own, index);
    return NULL;
}

static void keep_one_in(struct cache *own, size_t odds) {
    for (size_t index = 0; index < COUNT; index++) {
        if (!odds || !one_in(&own->choices, odds)) {
            free(own->blocks[index]);
            own->blocks[index] = NULL;
        }
    }
}

/* Not in order of address. Returns how many moved. */
static size_t make_pass(struct cache *own) {
    size_t moves = 0;
    for (size_t step = 0; step < COUNT; step++) {
        uint64_t **entry = &own->blocks[step * 7919 % COUNT];
        uint64_t *block = phalloc_defragment(*entry);
        moves += block != *entry;
        *entry = block;
    }
    own->moves += moves;
    return moves;
}

static size_t checked_count(const struct cache *own) {
    size_t count = 0;
    for (size_t index = 0; index < COUNT; index++) {
        for (size_t word = 0; own->blocks[index] && word < SIZE / sizeof(uint64_t); word++)
            assert_int_equal(own->blocks[index][word], index << 8 | word);
        count += own->blocks[index] != NULL;
    }
    return count;
}

static size_t sparse_count(void) {
    size_t count = 0;
    for (size_t index = 0; index < COUNT; index++)
        count += (size_t)phalloc_is_sparse(cache->blocks[index]);
    return count;
}

static size_t spans_in_use(void) {
    static uintptr_t seen[COUNT];
    size_t count = 0;
    for (size_t index = 0; index < COUNT; index++) {
        size_t place = 0;
        seen[count] = (uintptr_t)cache->blocks[index] / SPAN;
        while (seen[place] != seen[count])
            place++;
        count += place == count && cache->blocks[index];
    }
    return count;
}

static void assert_one_pass_packs_it(void) {
    const size_t live = checked_count(cache);
    const size_t needed = live * SIZE / SPAN + 1;
    assert_true(spans_in_use() > 4 * needed);
    const size_t sparse = sparse_count();
    assert_in_range(sparse, live / 2, live - live / 10);
    assert_int_equal(make_pass(cache), sparse);
    /* Samples stay in a span or two of their own. */
    assert_in_range(spans_in_use(), needed - 1, needed + needed / 4 + 3);
    assert_int_equal(sparse_count(), 0);
    assert_int_equal(make_pass(cache), 0);
    assert_int_equal(checked_count(cache), live);
}

static int empty_the_caches(__attribute__((unused)) void **state) {
    for (size_t index = 0; index < sizeof caches / sizeof *caches; index++)
        keep_one_in(&caches[index], 0);
    malloc_trim(0);
    return 0;
}

TEST(a_cache_that_shrinks_is_packed_each_time) {
    for (int round = 0; round < 3; round++) {
        fill(cache);
        keep_one_in(cache, 10);
        malloc_trim(0);
        const uint64_t resident = counter("heap.resident_bytes");
        const uint64_t blocks = counter("heap.allocated_blocks");
        assert_one_pass_packs_it();
        assert_int_equal(counter("heap.cached_blocks"), 0);
        assert_in_range(counter("heap.allocated_blocks"), checked_count(cache), blocks);
        malloc_trim(0);
        assert_true(counter("heap.resident_bytes") + COUNT * SIZE / 2 < resident);
    }
}

TEST(a_dense_heap_stays) {
    fill(cache);
    for (size_t index = 0; index < COUNT; index += 10) {
        free(cache->blocks[index]);
        cache->blocks[index] = NULL;
    }
    assert_in_range(make_pass(cache), 0,
                    2 * SPAN / SIZE); /* the last span, and an earlier test's */
}

static pthread_barrier_t barrier;

static void *fill_and_sleep(void *own) {
    fill(own);
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    return NULL;
}

TEST(the_blocks_of_a_sleeping_thread_are_packed) {
    pthread_t thread;
    pthread_barrier_init(&barrier, NULL, 2);
    assert_int_equal(pthread_create(&thread, NULL, fill_and_sleep, cache), 0);
    pthread_barrier_wait(&barrier);
    keep_one_in(cache, 10);
    assert_one_pass_packs_it();
    pthread_barrier_wait(&barrier);
    assert_int_equal(pthread_join(thread, NULL), 0);
}

static void *churn(void *own) {
    for (int round = 0; round < 8; round++) {
        fill(own);
        keep_one_in(own, 4);
        make_pass(own);
        if (own == cache && getenv("PHALLOC_GC"))
            phalloc_gc_collect(); /* while the others move */
    }
    return NULL;
}

TEST(threads_move_blocks_into_each_others_spans) {
    pthread_t threads[2];
    for (size_t index = 0; index < 2; index++)
        assert_int_equal(pthread_create(&threads[index], NULL, churn, &caches[index + 1]), 0);
    churn(cache);
    for (size_t index = 0; index < 2; index++)
        assert_int_equal(pthread_join(threads[index], NULL), 0);
    for (size_t index = 0; index < 3; index++)
        assert_true(checked_count(&caches[index]) > COUNT / 8 && caches[index].moves > 0);
}

static void assert_stays(void *block) {
    errno = EDOM;
    assert_int_equal(phalloc_is_sparse(block), 0);
    assert_ptr_equal(phalloc_defragment(block), block);
    assert_int_equal(errno, EDOM);
}

TEST(what_cannot_gain_or_may_not_move_stays) {
    assert_stays(NULL);
    assert_stays(caches);
    void *large = malloc(MIB);
    assert_stays(large);
    free(large);

    phalloc_heap *region = phalloc_region_create();
    assert_stays(phalloc_heap_malloc(region, MIB));
    for (size_t index = 0; index < 1000; index++)
        cache->blocks[index] = aligned_alloc((size_t)getpagesize(), 1);
    for (size_t index = 1000; index < COUNT; index++)
        cache->blocks[index] =
            index % 2 ? phalloc_gc_malloc(SIZE) : phalloc_heap_malloc(region, SIZE);
    keep_one_in(cache, 10);
    for (size_t index = 0; index < COUNT; index++)
        assert_stays(cache->blocks[index]);
    keep_one_in(cache, 0);
    assert_int_equal(phalloc_region_destroy(region), 0);
}

TEST(a_block_keeps_its_size_and_alignment) {
    for (size_t index = 0; index < COUNT; index++)
        cache->blocks[index] = aligned_alloc(128, 300);
    const size_t size = malloc_usable_size(cache->blocks[0]);
    keep_one_in(cache, 10);
    assert_true(make_pass(cache) > 0);
    for (size_t index = 0; index < COUNT; index++) {
        assert_int_equal((uintptr_t)cache->blocks[index] % 128, 0);
        assert_int_equal(malloc_usable_size(cache->blocks[index]), cache->blocks[index] ? size : 0);
    }
}

static void reopen(const char *path, unsigned flags) {
    assert_true(!cache->heap || phalloc_close(cache->heap) == 0);
    cache->heap = phalloc_open(path, &(phalloc_open_options){.flags = flags});
    assert_non_null(cache->heap);
}

TEST(a_persistent_heap_is_packed_unless_it_is_read_only) {
    const char *path = unused_path();
    reopen(path, 0);
    fill(cache);
    keep_one_in(cache, 10);
    reopen(path, PHALLOC_OPEN_READ_ONLY);
    assert_int_equal(make_pass(cache), 0);
    reopen(path, 0);
    sparse_count(); /* so that the plan covers the whole heap from the first block on */
    assert_one_pass_packs_it();
    reopen(path, PHALLOC_OPEN_VERIFY);
    const size_t live = checked_count(cache);
    fill(cache);
    assert_true(live < COUNT && checked_count(cache) == COUNT);
    keep_one_in(cache, 0);
    assert_int_equal(phalloc_close(cache->heap) | unlink(path), 0);
    cache->heap = NULL;
}

/* For modes_test.sh. */
static int leak_moved_blocks(bool in_child) {
    fill(cache);
    keep_one_in(cache, 10);
    int status = -1;
    if (in_child && fork() != 0)
        _exit(wait(&status) < 0 || status != 0);
    const bool has_moved = make_pass(cache);
    memset(cache->blocks, 0, sizeof cache->blocks);
    return !has_moved;
}

int main(int count, char **arguments) {
    if (count > 1)
        return strcmp(arguments[1], "leak") != 0 || leak_moved_blocks(count > 2);
#define CASE(name) cmocka_unit_test_teardown(name, empty_the_caches)
    const struct CMUnitTest tests[] = {
        CASE(a_cache_that_shrinks_is_packed_each_time),
        CASE(a_dense_heap_stays),
        CASE(a_block_keeps_its_size_and_alignment),
        CASE(a_persistent_heap_is_packed_unless_it_is_read_only),
        CASE(the_blocks_of_a_sleeping_thread_are_packed),
        CASE(threads_move_blocks_into_each_others_spans),
        CASE(what_cannot_gain_or_may_not_move_stays),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
