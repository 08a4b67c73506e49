#include "tests/heap/support/calls.h"

#include "lib/heap/span/walk.h"

#include <pthread.h>
#include <string.h>

void *try_allocate(size_t size) {
    void *block = ph_heap_allocate_cached(size);
    return block ? block : ph_heap_allocate_slow(size);
}

void release(void *block) {
    if (!ph_heap_free_cached(block) && !ph_heap_free_cached_strict(block, ph_tag_at(space, block)))
        ph_heap_free(block);
}

void *allocate(size_t size) {
    void *block = try_allocate(size);
    REQUIRE(block);
    return block;
}

void *allocate_dirty(size_t size) {
    void *block = allocate(size);
    return memset(block, 0xd1, ph_heap_usable_size(block));
}

struct batch allocate_batch(size_t size, size_t total_bytes) {
    const struct batch batch = {new_array(total_bytes / size, sizeof(char *)), total_bytes / size};
    for (size_t index = 0; index < batch.count; index++) {
        char *block = batch.blocks[index] = allocate(size);
        for (size_t offset = 0; offset < size; offset += 4 * PH_KIB)
            block[offset] = 1;
        block[size - 1] = 1;
    }
    return batch;
}

void thin_out(struct batch batch, size_t period) {
    for (size_t index = 0; index < batch.count; index++) {
        char *block = batch.blocks[index];
        if (block && (period == 0 || index % period)) {
            REQUIRE(block[0] == 1);
            release(block);
            batch.blocks[index] = NULL;
        }
    }
}

void release_batch(struct batch batch) {
    thin_out(batch, 0);
    free(batch.blocks);
}

void release_everything(void) {
    for (struct live_blocks live = check_heap(); live.count;)
        release(live.blocks[--live.count].address);
}

struct ph_cache *become_new_thread(void) {
    become_thread(ph_closed_cache);
    return &ph_thread_attach()->cache;
}

void become_thread(struct ph_cache *cache) {
    ph_malloc_cache = ph_thread_cache = cache;
}

void on_own_thread(void *(*body)(void *), void *argument) {
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, body, argument) == 0);
    REQUIRE(pthread_join(thread, NULL) == 0);
}

struct ph_counters count_heap(void) {
    struct ph_counters counters;
    ph_heap_count(&counters, NULL);
    return counters;
}

size_t heap_resident_bytes(void) {
    size_t bytes = 0;
    for (struct ph_run run = {0}; ph_walk_next_run(space, &run);)
        if (run.tag != PH_TAG_UNMAPPED)
            bytes += resident_bytes(ph_slice_address(space, run.first), ph_slice_bytes(run.length));
    return bytes;
}

struct mappings heap_mappings(void) {
    return mappings_within(ph_slice_address(space, 0), ph_slice_bytes(ph_slice_count(space)));
}

void start_strict_checks(void) {
    ph_options.checks = PH_CHECKS_STRICT;
    ph_heap_configure();
    REQUIRE(space->is_strict);
}
