/*
 * Patterns that make allocators grow without bound. Each bound is several times what is needed,
 * and a fraction of what the fault would cost.
 */
#include "tests/shim/support.h"

static intmax_t peak_resident(void) {
    return status_bytes("VmHWM:");
}

/* Frees the lists of blocks that come down a pipe, and never allocates. */
static void *consume(void *ends) {
    void **blocks;
    int *descriptors = ends;
    while (read(descriptors[0], &blocks, sizeof blocks) == sizeof blocks) {
        free_many(blocks);
        CHECK(write(descriptors[1], "", 1) == 1);
    }
    return NULL;
}

SCENARIO(a_producer_reuses_what_its_consumer_frees, BOTH) {
    int work[2];
    int done[2];
    CHECK(pipe(work) == 0 && pipe(done) == 0);
    pthread_t consumer = start_thread(consume, (int[]){work[0], done[1]});
    for (size_t batch = 0; batch < 500; batch++) {
        size_t size = (size_t)64 << batch % 10;
        void **blocks = allocate_many(MIB / size, size);
        CHECK(write(work[1], &blocks, sizeof blocks) == sizeof blocks);
        char acknowledgement;
        CHECK(batch < 4 || read(done[0], &acknowledgement, 1) == 1);
    }
    close(work[1]);
    join_thread(consumer);
    CHECK_AT_MOST(peak_resident(), 96 * MIB);
}

static void allocate_128_mib(void *result) {
    *(void ***)result = allocate_many(128 * MIB / 512, 512);
}

SCENARIO(memory_returns_while_its_owner_sleeps, NO_CONTROL) {
    void **blocks;
    run_then_sleep(allocate_128_mib, &blocks);
    free_many(blocks);
    CHECK_AT_MOST(resident(), 48 * MIB);
}

SCENARIO(a_sleeping_owners_memory_serves_other_threads, NO_CONTROL) {
    void **blocks;
    for (int i = 0; i < 3; i++) {
        run_then_sleep(allocate_128_mib, &blocks);
        free_many(blocks);
    }
    CHECK_AT_MOST(peak_resident(), 200 * MIB);
}

static void allocate_one_block(void *unused) {
    (void)unused;
    allocate_filled(100, 1);
}

SCENARIO(hundreds_of_threads_with_one_block_each_stay_small, BOTH) {
    enum { THREADS = 400 };
    intmax_t before = resident();
    /* Small stacks, so that a system with huge pages always on gives them none. */
    pthread_attr_t attributes;
    CHECK(pthread_attr_init(&attributes) == 0);
    CHECK(pthread_attr_setstacksize(&attributes, 256 * KIB) == 0);
    CHECK(pthread_setattr_default_np(&attributes) == 0);
    for (int i = 0; i < THREADS; i++)
        run_then_sleep(allocate_one_block, NULL);
    CHECK_AT_MOST((resident() - before) / THREADS, 16 * page_size());
}

static void reach_a_peak(void *unused) {
    (void)unused;
    for (size_t size = 100; size <= 100 * KIB; size *= 10)
        free_many(allocate_many(16 * MIB / size, size));
}

SCENARIO(pool_threads_that_take_turns_share_one_peak, NO_CONTROL) {
    for (int i = 0; i < 16; i++)
        run_then_sleep(reach_a_peak, NULL);
    CHECK_AT_MOST(peak_resident(), 96 * MIB);
}

/* Two buffers, so that each is in the other's way. */
SCENARIO(realloc_in_small_steps_is_not_quadratic, NO_CONTROL) {
    const size_t final_size = 16 * MIB;
    char *buffers[2] = {NULL, NULL};
    size_t moved = 0;
    for (size_t size = 8; size <= final_size; size += 8) {
        for (size_t i = 0; i < LENGTH(buffers); i++) {
            uintptr_t old = (uintptr_t)buffers[i];
            CHECK((buffers[i] = realloc(buffers[i], size)) != NULL);
            moved += (uintptr_t)buffers[i] != old ? size : 0;
            memset(buffers[i] + size - 8, 1, 8);
        }
    }
    CHECK(is_filled(buffers[0], final_size, 1) && is_filled(buffers[1], final_size, 1));
    CHECK_AT_MOST(moved / (2 * final_size), 32);
    CHECK_AT_MOST(peak_resident(), 8 * final_size);
}

SCENARIO(realloc_that_shrinks_releases_the_rest, BOTH) {
    for (size_t size = 64 * KIB; size <= 4 * MIB; size *= 8) {
        for (size_t i = 0; i < 256 * MIB / size; i++)
            CHECK(is_filled(realloc(allocate_filled(size, 1), 32), 32, 1));
    }
    CHECK_AT_MOST(peak_resident(), 64 * MIB);
}

SCENARIO(aligned_buffers_between_small_survivors_are_reused, NO_CONTROL) {
    for (size_t i = 0; i < 500; i++) {
        size_t size = MIB + i % 7 * 100 * KIB;
        void *buffer = memalign((size_t)64 << i % 16, size);
        CHECK(buffer);
        memset(buffer, 1, size);
        allocate_filled(16 + i * 8, 1);
        free(buffer);
    }
    CHECK_AT_MOST(peak_resident(), 64 * MIB);
}

SCENARIO(a_huge_block_touched_sparsely_stays_sparse, NO_CONTROL) {
    /* First a dense heap, which invites huge pages. */
    allocate_many(32 * KIB, KIB);
    intmax_t before = resident();
    char *blocks[] = {malloc(GIB), calloc(1, GIB)};
    for (size_t i = 0; i < LENGTH(blocks); i++) {
        CHECK(blocks[i]);
        for (size_t offset = 0; offset < GIB; offset += 8 * MIB)
            blocks[i][offset] = 1;
    }
    CHECK_AT_MOST(resident() - before, 64 * MIB);
}

SCENARIO(free_returns_memory_between_survivors, NO_CONTROL) {
    void **blocks;
    allocate_128_mib(&blocks);
    for (size_t i = 0; blocks[i]; i++) {
        if (i % (16 * page_size() / 512) != 0)
            free(blocks[i]);
    }
    CHECK_AT_MOST(resident(), 64 * MIB);
}

SCENARIO_WITH(retained_memory_obeys_its_bound, NO_CONTROL, "PHALLOC_RETAIN=1M", NULL) {
    intmax_t before = resident();
    /* Needing the same memory again and again is what makes the budget grow. */
    for (int i = 0; i < 8; i++)
        free_many(allocate_many(32 * KIB, KIB));
    CHECK_AT_MOST(resident() - before, 6 * MIB);
}
