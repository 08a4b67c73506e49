/* The calls on regions in phalloc.h, each against its comment. */
#include "tests/capture.h"

#include <errno.h>
#include <malloc.h>
#include <phalloc.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

enum { MIB = 1 << 20, CROWD = 1000 };

#define ASSERT_FAILS(call, result, error, cause)                \
    do {                                                        \
        errno = 0;                                              \
        assert_true((call) == (result));                        \
        assert_int_equal(errno, error);                         \
        assert_non_null(strstr(phalloc_last_error(), (cause))); \
    } while (0)

static uint64_t counter(const char *name) {
    uint64_t value;
    assert_int_equal(phalloc_counter(name, &value), 0);
    return value;
}

static void destroy(phalloc_heap *region) {
    assert_int_equal(phalloc_region_destroy(region), 0);
}

TEST(routes_nest_and_realloc_keeps_a_block_where_it_is) {
    phalloc_heap *outer = phalloc_region_create(), *inner = phalloc_region_create();
    phalloc_heap *before_outer, *before_inner;
    char *ordinary = malloc(10);
    phalloc_route(outer, &before_outer);
    char *text = strdup("outer");
    phalloc_route(inner, &before_inner);
    void *made_inside = malloc(10), *uncollectable = phalloc_gc_malloc_uncollectable(10);
    text = realloc(text, MIB);
    ordinary = realloc(ordinary, 1000);
    phalloc_route(before_outer, NULL);

    assert_null(before_outer);
    assert_ptr_equal(before_inner, outer);
    assert_ptr_equal(phalloc_heap_of(made_inside), inner);
    assert_ptr_equal(phalloc_heap_of(text + MIB - 1), outer);
    assert_null(phalloc_heap_of(ordinary));
    assert_null(phalloc_heap_of(uncollectable));
    assert_true(phalloc_owns(made_inside));
    destroy(inner);
    assert_null(phalloc_heap_of(made_inside));
    assert_string_equal(text, "outer");
    destroy(outer);
    free(ordinary);
    free(uncollectable);
}

TEST(destroying_a_region_ends_this_threads_route) {
    phalloc_heap *region = phalloc_region_create(), *previous;
    phalloc_route(region, NULL);
    free(malloc(10));
    destroy(region);
    void *block = malloc(10);
    assert_null(phalloc_heap_of(block));
    assert_int_equal(phalloc_route(NULL, &previous), 0);
    assert_null(previous);
    free(block);
}

static sem_t routed, may_end;

static void *stay_routed(void *region) {
    phalloc_route(region, NULL);
    sem_post(&routed);
    sem_wait(&may_end);
    return strdup("still here");
}

TEST(a_region_outlasts_another_threads_route) {
    phalloc_heap *region = phalloc_region_create();
    pthread_t thread;
    void *text;
    sem_init(&routed, 0, 0);
    sem_init(&may_end, 0, 0);
    assert_int_equal(pthread_create(&thread, NULL, stay_routed, region), 0);
    sem_wait(&routed);
    ASSERT_FAILS(phalloc_region_destroy(region), -1, EBUSY, "routed to the region");
    sem_post(&may_end);
    pthread_join(thread, &text);
    assert_ptr_equal(phalloc_heap_of(text), region);
    destroy(region);
}

TEST(calls_that_need_a_file_refuse_a_region) {
    phalloc_heap *region = phalloc_region_create();
    void *block = phalloc_heap_malloc(region, 1);
    phalloc_heap_gc_report report;
#define ASSERT_REFUSED(call, result) ASSERT_FAILS(call, result, ENOTSUP, "this is a region")
    ASSERT_REFUSED(phalloc_commit(region), -1);
    ASSERT_REFUSED(phalloc_close(region), -1);
    ASSERT_REFUSED(phalloc_abandon(region), -1);
    ASSERT_REFUSED(phalloc_verify(region), -1);
    ASSERT_REFUSED(phalloc_root_get(region, "a"), NULL);
    ASSERT_REFUSED(phalloc_root_set(region, "a", block), -1);
    ASSERT_REFUSED(phalloc_roots(region, NULL, 0), -1);
    ASSERT_REFUSED(phalloc_snapshot_keep(region, "a"), -1);
    ASSERT_REFUSED(phalloc_snapshot_rename(region, "a", "b"), -1);
    ASSERT_REFUSED(phalloc_snapshot_pin(region, "a", 1), -1);
    ASSERT_REFUSED(phalloc_snapshot_drop(region, "a"), -1);
    ASSERT_REFUSED(phalloc_snapshots(region, NULL, 0), -1);
    ASSERT_REFUSED(phalloc_heap_gc_begin(region, NULL), -1);
    ASSERT_REFUSED(phalloc_heap_gc_work(region, 1), -1);
    ASSERT_REFUSED(phalloc_heap_gc_cancel(region), -1);
    ASSERT_REFUSED(phalloc_heap_gc_get_report(region, &report), -1);
    ASSERT_FAILS(phalloc_retain(block), -1, EINVAL, "no persistent heap");
    destroy(region);
}

TEST(bad_requests_say_why_and_leave_the_region_whole) {
    phalloc_heap *region = phalloc_region_create();
    char *text = memcpy(phalloc_heap_realloc(region, NULL, 5), "text", 5);
    ASSERT_FAILS(phalloc_heap_malloc(region, SIZE_MAX), NULL, ENOMEM, "region cannot grow");
    ASSERT_FAILS(phalloc_heap_calloc(region, SIZE_MAX / 2, 4), NULL, ENOMEM, "region cannot grow");
    ASSERT_FAILS(phalloc_heap_realloc(region, text, SIZE_MAX), NULL, ENOMEM, "region cannot grow");
    ASSERT_FAILS(phalloc_heap_aligned_alloc(region, 3, 1), NULL, EINVAL, "power of two");
    assert_string_equal(text, "text");
    phalloc_heap_free(text);
    destroy(region);
    destroy(NULL);
    ASSERT_FAILS(phalloc_region_destroy(region), -1, EINVAL, "has been destroyed");
    ASSERT_FAILS(phalloc_heap_malloc(region, 5), NULL, EINVAL, "has been destroyed");
    ASSERT_FAILS(phalloc_route(region, NULL), -1, EINVAL, "has been destroyed");
}

TEST(a_route_goes_between_a_region_and_a_persistent_heap) {
    char directory[] = "/tmp/phalloc-regions-XXXXXX", path[sizeof directory + 8];
    (void)snprintf(path, sizeof path, "%s/heap", mkdtemp(directory));
    phalloc_heap *file = phalloc_open(path, NULL), *region = phalloc_region_create(), *previous;
    assert_non_null(file);
    phalloc_route(file, NULL);
    phalloc_route(region, &previous);
    void *brief = malloc(10);
    phalloc_route(previous, &previous);
    void *lasting = malloc(10);
    phalloc_route(NULL, NULL);
    assert_ptr_equal(previous, region);
    assert_ptr_equal(phalloc_heap_of(brief), region);
    assert_ptr_equal(phalloc_heap_of(lasting), file);
    ASSERT_FAILS(phalloc_region_destroy(file), -1, EINVAL, "not a region");
    destroy(region);
    assert_int_equal(phalloc_abandon(file), 0);
    assert_int_equal(unlink(path) | rmdir(directory), 0);
}

TEST(statistics_count_a_regions_blocks_until_it_is_destroyed) {
    const uint64_t before = counter("heap.allocated_bytes");
    phalloc_heap *region = phalloc_region_create();
    size_t bytes = malloc_usable_size(phalloc_heap_malloc(region, MIB));
    for (size_t count = 0; count < CROWD; count++)
        bytes += malloc_usable_size(phalloc_heap_malloc(region, 100));
    assert_int_equal(counter("heap.regions"), 1);
    assert_int_equal(counter("heap.region_bytes"), bytes);
    assert_int_equal(counter("heap.allocated_bytes"), before + bytes);
    phalloc_heap_statistics statistics;
    assert_int_equal(phalloc_heap_get_statistics(region, &statistics), 0);
    assert_in_range(statistics.heap_bytes, bytes, bytes + MIB / 8);
    destroy(region);
    assert_int_equal(counter("heap.regions") + counter("heap.region_bytes"), 0);
    assert_int_equal(counter("heap.allocated_bytes"), before);
}

/* Under PHALLOC_PERSIST_MEMORY, this growth makes malloc start a thread (modes_test.sh). */
TEST(a_route_catches_only_the_programs_allocations) {
    phalloc_heap *region = phalloc_region_create();
    size_t bytes = 0;
    phalloc_route(region, NULL);
    while (bytes < 16 * (size_t)MIB)
        bytes += malloc_usable_size(malloc(MIB));
    assert_int_equal(counter("heap.region_bytes"), bytes);
    destroy(region);
}

/* Under PHALLOC_IDLE_TRIM, a forked child starts a thread (modes_test.sh). */
TEST(a_route_catches_nothing_in_a_fork) {
    /* libc must then make that thread's tables, since it cannot reuse the parent's. */
    pthread_attr_t attributes;
    size_t stack_size;
    assert_int_equal(pthread_getattr_default_np(&attributes), 0);
    assert_int_equal(pthread_attr_getstacksize(&attributes, &stack_size), 0);
    assert_int_equal(pthread_attr_setstacksize(&attributes, 2 * stack_size), 0);
    assert_int_equal(pthread_setattr_default_np(&attributes), 0);

    phalloc_heap *region = phalloc_region_create();
    phalloc_route(region, NULL);
    const pid_t child = fork();
    if (child == 0)
        _exit(counter("heap.region_bytes") != 0 || phalloc_heap_of(malloc(1)) != region);
    destroy(region);
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

static size_t count_alive(phalloc_weak *const *weak) {
    assert_int_equal(phalloc_gc_collect(), 0);
    size_t alive = 0;
    for (size_t index = 0; index < CROWD; index++)
        alive += phalloc_weak_get(weak[index]) != NULL;
    return alive;
}

TEST(its_blocks_are_roots_until_it_is_destroyed) {
    static phalloc_weak *weak[CROWD];
    phalloc_heap *region = phalloc_region_create();
    for (size_t index = 0; index < CROWD; index++) {
        void **holder = phalloc_heap_malloc(region, index % 100 ? sizeof(void *) : MIB);
        weak[index] = phalloc_weak_new(*holder = phalloc_gc_malloc(32));
    }
    assert_int_equal(count_alive(weak), CROWD);
    destroy(region);
    assert_in_range(count_alive(weak), 0, CROWD / 10);
}

int main(int count, char **arguments) {
    if (count > 1)
        cmocka_set_test_filter(arguments[1]);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_route_catches_only_the_programs_allocations),
        cmocka_unit_test(a_route_catches_nothing_in_a_fork),
        cmocka_unit_test(routes_nest_and_realloc_keeps_a_block_where_it_is),
        cmocka_unit_test(destroying_a_region_ends_this_threads_route),
        cmocka_unit_test(a_region_outlasts_another_threads_route),
        cmocka_unit_test(calls_that_need_a_file_refuse_a_region),
        cmocka_unit_test(bad_requests_say_why_and_leave_the_region_whole),
        cmocka_unit_test(a_route_goes_between_a_region_and_a_persistent_heap),
        cmocka_unit_test(statistics_count_a_regions_blocks_until_it_is_destroyed),
        cmocka_unit_test(its_blocks_are_roots_until_it_is_destroyed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
