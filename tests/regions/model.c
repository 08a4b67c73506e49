/*
 * model THREADS STEPS [forks]: threads share more regions than they have caches. They allocate in
 * every way, free and resize each other's blocks, and destroy whole regions, checking the contents.
 *
 * The only pointers to the regions' blocks are disguised, and each block has the only pointer to
 * one of malloc's. So a collector must take them for roots.
 */
#include "tests/heap/support/choices.h"
#include "tests/heap/support/require.h"

#include <malloc.h>
#include <phalloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { REGIONS = 20, PLACES = 2000, MAX_THREADS = 8, MAX_BURST = 200, FILLED = 256 };

struct block {
    uint64_t *companion; /* holds the key */
    uint64_t key;
    size_t size;
    unsigned char filling[];
};

static struct shared {
    pthread_rwlock_t lock; /* for writing while it is destroyed */
    phalloc_heap *_Atomic region;
    _Atomic uintptr_t places[PLACES]; /* negated addresses */
} all[REGIONS];

static size_t steps, seed;
static bool forks;

static size_t choose_size(struct choices *choices) {
    const size_t most = one_in(choices, 1000) ? 2000000 : one_in(choices, 30) ? 40000 : 300;
    return sizeof(struct block) + 1 + choose(choices, most);
}

static size_t filled(size_t size) {
    return size - sizeof(struct block) < FILLED ? size - sizeof(struct block) : FILLED;
}

static void fill(struct block *block, size_t size) {
    REQUIRE(malloc_usable_size(block) >= size);
    block->size = size;
    memset(block->filling, (unsigned char)block->key, filled(size));
    ((unsigned char *)block)[size - 1] = (unsigned char)block->key;
}

static void check(const struct shared *shared, const struct block *block) {
    REQUIRE(phalloc_heap_of(block) == shared->region && *block->companion == block->key);
    for (size_t index = 0; index < filled(block->size); index++)
        REQUIRE(block->filling[index] == (unsigned char)block->key);
    REQUIRE(((const unsigned char *)block)[block->size - 1] == (unsigned char)block->key);
}

static void *allocate(struct choices *choices, phalloc_heap *region, size_t size) {
    const bool routes = one_in(choices, 2);
    const size_t alignment = one_in(choices, 200) ? (size_t)1 << choose(choices, 19) : 0;
    const bool zeroes = !alignment && one_in(choices, 8);
    REQUIRE(!routes || phalloc_route(region, NULL) == 0);
    char *block;
    if (alignment)
        block = routes ? memalign(alignment, size)
                       : phalloc_heap_aligned_alloc(region, alignment, size);
    else if (zeroes)
        block = routes ? calloc(size, 1) : phalloc_heap_calloc(region, size, 1);
    else
        block = routes ? malloc(size) : phalloc_heap_malloc(region, size);
    if (one_in(choices, 20000))
        malloc_trim(0);
    REQUIRE(block && phalloc_route(NULL, NULL) == 0);
    REQUIRE((uintptr_t)block % (alignment > 16 ? alignment : 16) == 0);
    REQUIRE(!zeroes || (!block[0] && memcmp(block, block + 1, size - 1) == 0));
    return block;
}

static struct block *make_block(struct choices *choices, phalloc_heap *region) {
    const size_t size = choose_size(choices);
    struct block *block = allocate(choices, region, size);
    block->companion = malloc(sizeof(uint64_t));
    REQUIRE(block->companion && phalloc_heap_of(block->companion) == phalloc_persistent_heap());
    block->key = *block->companion = choose(choices, SIZE_MAX);
    fill(block, size);
    return block;
}

static struct block *swap(struct shared *shared, size_t place, struct block *block) {
    struct block *old = (struct block *)-atomic_exchange(&shared->places[place], -(uintptr_t)block);
    if (old)
        check(shared, old);
    return old;
}

static void discard(struct block *block) {
    if (block)
        free(block->companion);
    free(block);
}

static void change_a_block(struct choices *choices, struct shared *shared) {
    const size_t place = choose(choices, PLACES);
    struct block *block = swap(shared, place, NULL);
    if (!block) {
        block = make_block(choices, shared->region);
    } else if (one_in(choices, 3)) {
        const size_t size = one_in(choices, 2) ? choose_size(choices) : block->size * 5 / 4;
        REQUIRE(block = realloc(block, size));
        REQUIRE(*block->companion == block->key);
        REQUIRE(block->filling[0] == (unsigned char)block->key);
        fill(block, size);
    } else {
        discard(block);
        return;
    }
    discard(swap(shared, place, block));
}

static void create(struct shared *shared) {
    phalloc_heap *region = phalloc_region_create();
    REQUIRE(region);
    shared->region = region;
}

static void destroy(struct shared *shared) {
    for (size_t place = 0; place < PLACES; place++) {
        const struct block *block = swap(shared, place, NULL);
        if (block)
            free(block->companion);
    }
    REQUIRE(phalloc_region_destroy(atomic_exchange(&shared->region, NULL)) == 0);
}

static void *use_a_region_alone(void *choices) {
    phalloc_heap *region = phalloc_region_create();
    struct block *blocks[MAX_BURST];
    for (size_t index = 0; index < MAX_BURST; index++)
        blocks[index] = make_block(choices, region);
    for (size_t index = 0; index < MAX_BURST; index++) {
        check(&(struct shared){.region = region}, blocks[index]);
        free(blocks[index]->companion);
    }
    REQUIRE(phalloc_region_destroy(region) == 0);
    return NULL;
}

static void use_one_on_a_new_thread(struct choices *choices) {
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, use_a_region_alone, choices) == 0);
    REQUIRE(pthread_join(thread, NULL) == 0);
}

/* The child finds other threads' routes gone, and its new thread takes over their caches. */
static void try_in_child(struct choices *choices) {
    const pid_t child = fork();
    if (child == 0) {
        use_one_on_a_new_thread(choices);
        for (struct shared *shared = all; shared < all + REGIONS; shared++) {
            for (size_t count = 0; shared->region && count < MAX_BURST; count++)
                change_a_block(choices, shared);
            destroy(shared);
        }
        use_a_region_alone(choices);
        _exit(0);
    }
    int status;
    REQUIRE(child > 0 && waitpid(child, &status, 0) == child && status == 0);
}

static void step(struct choices *choices) {
    struct shared *shared = &all[choose(choices, one_in(choices, 2) ? 3 : REGIONS)];
    if (one_in(choices, 100)) {
        pthread_rwlock_wrlock(&shared->lock);
        destroy(shared);
        create(shared);
    } else {
        pthread_rwlock_rdlock(&shared->lock);
        for (size_t count = choose(choices, MAX_BURST); count; count--)
            change_a_block(choices, shared);
    }
    pthread_rwlock_unlock(&shared->lock);
    if (one_in(choices, 100))
        use_one_on_a_new_thread(choices);
    if (forks && one_in(choices, 200))
        try_in_child(choices);
}

static void *work(void *number) {
    struct choices choices = {.seed = scramble(seed * MAX_THREADS + (uintptr_t)number)};
    for (size_t done = 0; done < steps; done++)
        step(&choices);
    return NULL;
}

static uint64_t counter(const char *name) {
    uint64_t value;
    REQUIRE(phalloc_counter(name, &value) == 0);
    return value;
}

/* Half of the regions are left to the end of the process, and any leak report. */
static void finish(void) {
    uint64_t bytes = 0;
    for (size_t index = 0; index < REGIONS / 2; index++)
        destroy(&all[index]);
    for (struct shared *shared = all; shared < all + REGIONS; shared++) {
        for (size_t place = 0; place < PLACES; place++) {
            struct block *block = (struct block *)-shared->places[place];
            if (block)
                check(shared, block);
            bytes += malloc_usable_size(block);
        }
    }
    REQUIRE(counter("heap.regions") == REGIONS / 2 && counter("heap.region_bytes") == bytes);
}

int main(int count, char **arguments) {
    REQUIRE(count >= 3);
    const size_t thread_count = strtoul(arguments[1], NULL, 10);
    REQUIRE(thread_count <= MAX_THREADS);
    steps = strtoul(arguments[2], NULL, 10);
    forks = count > 3;
    const char *given_seed = getenv("TEST_SEED");
    seed = given_seed ? strtoul(given_seed, NULL, 10) : 0;
    for (struct shared *shared = all; shared < all + REGIONS; shared++) {
        REQUIRE(pthread_rwlock_init(&shared->lock, NULL) == 0);
        create(shared);
    }

    pthread_t threads[MAX_THREADS];
    for (size_t index = 0; index < thread_count; index++)
        REQUIRE(pthread_create(&threads[index], NULL, work, (void *)index) == 0);
    for (size_t index = 0; index < thread_count; index++)
        REQUIRE(pthread_join(threads[index], NULL) == 0);
    finish();
    return 0;
}
