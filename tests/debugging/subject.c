/* Uses heaps rightly, or makes the one mistake that its argument names, for a tool to judge. */
#include <phalloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { THREADS = 3, ROUNDS = 1500, SLOTS = 32, SIZE = 48, LARGE = 300 * 1000 };

#define REQUIRE(condition) \
    ((condition)           \
         ? (void)0         \
         : (printf("line %d: %s\n", __LINE__, phalloc_last_error()), fflush(stdout), _exit(2)))

static phalloc_heap *heap, *region;

static void reopen(const phalloc_open_options *options) {
    REQUIRE(!heap || phalloc_close(heap) == 0);
    REQUIRE(heap = phalloc_open("heap", options));
}

static char *filled(phalloc_heap *where, size_t size) {
    char *block = phalloc_heap_malloc(where, size);
    REQUIRE(block);
    return memset(block, 'x', size);
}

static void touch(char *address) {
    *(volatile char *)address = 1;
}

/* The threads share no lock of their own, and reuse each other's blocks. */
static void *churn(void *argument) {
    unsigned seed = (unsigned)(size_t)argument;
    char *blocks[SLOTS] = {0};
    for (int round = 1; round <= ROUNDS; round++) {
        const size_t slot = (size_t)rand_r(&seed) % SLOTS;
        const size_t size = round % 200 ? 1 + (size_t)rand_r(&seed) % 200 : LARGE;
        if (blocks[slot] && round % 3 == 0) {
            REQUIRE(blocks[slot] = phalloc_heap_realloc(heap, blocks[slot], size));
            REQUIRE(blocks[slot][0] == 'x');
            touch(blocks[slot] + size - 1);
            blocks[slot][0] = 'x';
        } else {
            phalloc_heap_free(blocks[slot]);
            blocks[slot] = filled(slot % 4 ? heap : region, size);
        }
        if (round % 500 == 0) {
            phalloc_heap *own = phalloc_region_create();
            filled(own, SIZE);
            REQUIRE(phalloc_region_destroy(own) == 0);
            REQUIRE(phalloc_commit(heap) == 0);
        }
    }
    for (size_t slot = 0; slot < SLOTS; slot++)
        phalloc_heap_free(blocks[slot]);
    return NULL;
}

static void run_threads(void *(*run)(void *)) {
    pthread_t threads[THREADS];
    for (size_t index = 0; index < THREADS; index++)
        REQUIRE(pthread_create(&threads[index], NULL, run, (void *)index) == 0);
    for (size_t index = 0; index < THREADS; index++)
        pthread_join(threads[index], NULL);
}

static void correct(void) {
    REQUIRE(phalloc_root_set(heap, "kept", filled(heap, SIZE)) == 0);
    /* A block may be committed before it has been written. */
    REQUIRE(phalloc_root_set(heap, "blank", phalloc_heap_malloc(heap, SIZE)) == 0);
    run_threads(churn);
    REQUIRE(phalloc_commit_checked(heap) == 0 && phalloc_snapshot_keep(heap, NULL) > 0);

    reopen(&(phalloc_open_options){.flags = PHALLOC_OPEN_READ_ONLY | PHALLOC_OPEN_VERIFY});
    REQUIRE(phalloc_refresh(heap) == 0);
    REQUIRE(((char *)phalloc_root_get(heap, "kept"))[SIZE - 1] == 'x');
    reopen(NULL);
    char *kept = phalloc_root_get(heap, "kept");
    phalloc_heap_free(kept);
    REQUIRE(phalloc_rollback(heap) == 0 && kept[0] == 'x');
    REQUIRE(phalloc_retain(kept) == 2 && (kept = phalloc_heap_realloc(heap, kept, LARGE)));
    REQUIRE(kept[SIZE - 1] == 'x' && phalloc_references(kept) == 2);
    REQUIRE(phalloc_root_set(heap, "kept", kept) == 0);
    phalloc_heap_free(filled(heap, SIZE)); /* is in quarantine as the heap closes */
}

/* The collector's blocks take the memory that a region had. */
static void collector(void) {
    filled(region, LARGE);
    REQUIRE(phalloc_region_destroy(region) == 0);
    region = phalloc_region_create();
    for (int count = 0; count < 4; count++)
        memset(phalloc_gc_malloc_pointer_free(LARGE), 1, LARGE);
}

static void overflow(void) {
    char *block = filled(heap, SIZE);
    filled(heap, SIZE);
    touch(block + SIZE);
}

static void overflow_within_class(void) {
    touch(filled(heap, 5) + 5);
}

static void overflow_of_large(void) {
    touch(filled(heap, LARGE) + LARGE);
}

static void overflow_in_region(void) {
    touch(filled(region, SIZE) + SIZE);
}

static void use_after_free(void) {
    char *block = filled(heap, SIZE);
    phalloc_heap_free(block);
    for (int count = 0; count < 100; count++)
        filled(heap, SIZE);
    touch(block);
}

static void use_after_resize(void) {
    char *block = filled(heap, SIZE);
    REQUIRE(phalloc_heap_realloc(heap, block, SIZE + 1));
    touch(block);
}

static void use_after_free_and_reopen(void) {
    char *block = filled(heap, SIZE);
    filled(heap, SIZE);
    phalloc_heap_free(block);
    reopen(NULL);
    touch(block);
}

static void use_after_reopen_and_free(void) {
    char *block = filled(heap, SIZE);
    reopen(NULL);
    phalloc_heap_free(block);
    touch(block);
}

static void use_after_rollback(void) {
    REQUIRE(phalloc_commit(heap) == 0);
    char *block = filled(heap, SIZE);
    REQUIRE(phalloc_rollback(heap) == 0);
    touch(block);
}

static void use_after_destroy(void) {
    char *block = filled(region, SIZE);
    REQUIRE(phalloc_region_destroy(region) == 0);
    region = NULL;
    touch(block);
}

static void double_free(void) {
    char *block = filled(heap, SIZE);
    phalloc_heap_free(block);
    phalloc_heap_free(block);
    _exit(0);
}

static char *shared;
static atomic_size_t turn;

/* A relaxed turn keeps the writes apart in time, but does not order them. */
static void *write_shared(void *index) {
    while (atomic_load_explicit(&turn, memory_order_relaxed) != (size_t)index)
        usleep(100);
    touch(shared);
    atomic_fetch_add_explicit(&turn, 1, memory_order_relaxed);
    return NULL;
}

static void race(void) {
    shared = filled(heap, SIZE);
    run_threads(write_shared);
}

#define CASE(name) \
    { #name, name }

static const struct {
    const char *name;
    void (*run)(void);
} cases[] = {
    CASE(correct),
    CASE(collector),
    CASE(overflow),
    CASE(overflow_within_class),
    CASE(overflow_of_large),
    CASE(overflow_in_region),
    CASE(use_after_free),
    CASE(use_after_resize),
    CASE(use_after_free_and_reopen),
    CASE(use_after_reopen_and_free),
    CASE(use_after_rollback),
    CASE(use_after_destroy),
    CASE(double_free),
    CASE(race),
};

int main(int count, char **arguments) {
    for (int argument = 1; argument < count; argument++) {
        size_t index = 0;
        while (strcmp(cases[index].name, arguments[argument]) != 0)
            REQUIRE(++index < sizeof cases / sizeof *cases);
        reopen(NULL);
        REQUIRE(region = phalloc_region_create());
        cases[index].run();
        REQUIRE(phalloc_region_destroy(region) == 0);
    }
    REQUIRE(phalloc_close(heap) == 0);
}
