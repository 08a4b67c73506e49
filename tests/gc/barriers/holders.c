/* The memory that holders are made of, and what programs do to such memory. */
#include "tests/gc/barriers/game.h"

#include <semaphore.h>
#include <stdatomic.h>

/* Enough that writes to it are tracked. */
#define AREA_SIZE (384 * KIB)
#define LITTLE_SIZE 256

static bool is_among(const struct holder *holder, unsigned types) {
    return ON(holder->type) & types;
}

static size_t between(struct choices *choices, size_t least, size_t most) {
    return least + choose(choices, most - least);
}

/* Of any kind that is searched. Some of the longer ones are left untouched. */
static char *new_block(struct choices *choices, size_t size) {
    const size_t kind = choose(choices, 3);
    char *block = kind == 0   ? calloc(1, size)
                  : kind == 1 ? phalloc_gc_malloc(size)
                              : phalloc_gc_malloc_uncollectable(size);
    CHECK(is_served(block));
    const size_t from = one_in(choices, 2) ? size : 0;
    memset(block + from, 0, malloc_usable_size(block) - from);
    return block;
}

static char *new_pages(phalloc_gc_kind kind, size_t size) {
    char *block = phalloc_gc_aligned_alloc(kind, page_size(), size);
    CHECK(block);
    return memset(block, 0, size);
}

static char *new_area(int flags, int descriptor) {
    return memset(map(AREA_SIZE, READ_WRITE, flags, descriptor), 0, AREA_SIZE);
}

static char *new_file_area(void) {
    const int file = new_file(AREA_SIZE);
    char *area = new_area(MAP_PRIVATE, file);
    CHECK(close(file) == 0);
    return area;
}

static char *new_static_area(void) {
    static char areas[HOLDERS][AREA_SIZE];
    static atomic_size_t count;
    const size_t index = count++;
    CHECK(index < LENGTH(areas));
    return memset(areas[index], 0, AREA_SIZE);
}

/* With a value, so that it is not in the same mapping as the areas. */
static char *new_little_data(void) {
    static char pieces[HOLDERS][LITTLE_SIZE] = {{1}};
    static atomic_size_t count;
    const size_t index = count++;
    CHECK(index < LENGTH(pieces));
    return memset(pieces[index], 0, LITTLE_SIZE);
}

struct offer {
    sem_t is_made;
    char *frame;
};

static void *offer_frame(void *argument) {
    struct offer *offer = argument;
    char frame[AREA_SIZE];
    offer->frame = memset(frame, 0, sizeof frame);
    CHECK(sem_post(&offer->is_made) == 0);
    for (;;)
        pause();
}

static pthread_t start_with_stack(size_t size, void *(*function)(void *), void *argument) {
    pthread_attr_t attributes;
    pthread_t thread;
    CHECK(pthread_attr_init(&attributes) == 0 && pthread_attr_setstacksize(&attributes, size) == 0);
    CHECK(pthread_create(&thread, &attributes, function, argument) == 0);
    return thread;
}

pthread_t start_small_thread(void *(*function)(void *), void *argument) {
    return start_with_stack(192 * KIB, function, argument);
}

static char *new_frame(void) {
    struct offer offer;
    CHECK(sem_init(&offer.is_made, 0, 0) == 0);
    start_with_stack(2 * AREA_SIZE, offer_frame, &offer);
    CHECK(sem_wait(&offer.is_made) == 0);
    return offer.frame;
}

static size_t choose_size(enum memory_type type, struct choices *choices) {
    switch (type) {
    case SMALL_BLOCK:
        return between(choices, 16, one_in(choices, 2) ? 128 : 4 * KIB);
    case LONG_BLOCK:
        return between(choices, 4 * KIB, one_in(choices, 2) ? 20 * KIB : 256 * KIB);
    case LARGE_BLOCK:
        return between(choices, 256 * KIB, one_in(choices, 8) ? 3 * MIB : 600 * KIB);
    case GROWING_BLOCK:
        return between(choices, 16, (size_t)32 << choose(choices, 18));
    case PROTECTED_BLOCK:
    case CLEARED_BLOCK:
    case UNFORKED_BLOCK:
    case ADDED_BLOCK:
        return one_in(choices, 2) ? AREA_SIZE : 2 * page_size();
    case LITTLE_DATA:
        return LITTLE_SIZE;
    default:
        return AREA_SIZE;
    }
}

static char *new_memory(const struct holder *holder, struct choices *choices) {
    switch (holder->type) {
    case SMALL_BLOCK:
    case LONG_BLOCK:
    case LARGE_BLOCK:
    case GROWING_BLOCK:
        return new_block(choices, holder->size);
    case PROTECTED_BLOCK:
    case CLEARED_BLOCK:
    case UNFORKED_BLOCK:
        return new_pages(PHALLOC_GC_COLLECTABLE, holder->size);
    case ADDED_BLOCK:
        return new_pages(PHALLOC_GC_POINTER_FREE, holder->size);
    case SHARED_MAPPING:
        return new_area(MAP_SHARED, -1);
    case FILE_MAPPING:
        return new_file_area();
    case STATIC_DATA:
        return new_static_area();
    case LITTLE_DATA:
        return new_little_data();
    case DEEP_STACK:
        return new_frame();
    default:
        return new_area(MAP_PRIVATE, -1);
    }
}

void make_holder(struct holder *holder, struct choices *choices) {
    holder->size = choose_size(holder->type, choices);
    holder->base = new_memory(holder, choices);
    holder->protection = READ_WRITE;
    if (is_among(holder, ON(PROTECTED_BLOCK) | ON(PROTECTED_MAPPING)))
        holder->protection = one_in(choices, 2) ? PROT_READ : PROT_NONE;
    if (is_among(holder, ON(UNFORKED_BLOCK) | ON(UNFORKED_MAPPING)))
        OR_SKIP(madvise(holder->base, holder->size,
                        one_in(choices, 2) ? MADV_DONTFORK : MADV_WIPEONFORK) == 0);
    if (holder->type == ADDED_BLOCK)
        CHECK(phalloc_gc_add_roots(holder->base, holder->size) == 0);
    close_holder(holder);
}

static void clear_pages(const struct holder *holder, struct choices *choices) {
    const size_t from = choose(choices, holder->size / page_size()) * page_size();
    const size_t size = one_in(choices, 2) ? page_size() : holder->size - from;
    if (one_in(choices, 2))
        CHECK(madvise(holder->base + from, size, MADV_DONTNEED) == 0);
    else
        CHECK(mmap(holder->base + from, size, READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED,
                   -1, 0) != MAP_FAILED);
    if (one_in(choices, 2))
        memset(holder->base, 0, holder->size);
}

void renew_holder(struct holder *holder, struct choices *choices) {
    if (is_among(holder, ON(CLEARED_BLOCK) | ON(CLEARED_MAPPING))) {
        clear_pages(holder, choices);
        return;
    }
    if (is_among(holder, ON(STATIC_DATA) | ON(LITTLE_DATA) | ON(DEEP_STACK) | ON(UNFORKED_BLOCK) |
                             ON(UNFORKED_MAPPING)))
        return;
    open_holder(holder);
    if (holder->type == ADDED_BLOCK)
        phalloc_gc_remove_roots(holder->base, holder->size);
    if (phalloc_owns(holder->base))
        free(holder->base);
    else
        CHECK(munmap(holder->base, holder->size) == 0);
    make_holder(holder, choices);
}

static char *move_pages(char *from, char *to) {
    CHECK(mremap(from, AREA_SIZE, AREA_SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, to) == to);
    return to;
}

static char *reserve_area(void) {
    return map(AREA_SIZE, PROT_NONE, MAP_PRIVATE, -1);
}

/* A move leaves its source mapped, or the collector could put a table there. */
static void lend_pages(char *from, char *to) {
    enum { KEEP_SOURCE = 4 };
    OR_SKIP(mremap(from, AREA_SIZE, AREA_SIZE, MREMAP_MAYMOVE | MREMAP_FIXED | KEEP_SOURCE, to) ==
            to);
}

void exchange_pages(const struct holder *first, const struct holder *second) {
    char *aside = reserve_area();
    lend_pages(first->base, aside);
    lend_pages(second->base, first->base);
    move_pages(aside, second->base);
}

void shift_holder(struct holder *holder, size_t used, struct choices *choices) {
    if (holder->type == MOVING_MAPPING)
        holder->base = move_pages(holder->base, reserve_area());
    if (holder->type != GROWING_BLOCK)
        return;
    const size_t size = used + choose_size(GROWING_BLOCK, choices) % (4 * MIB - used + 1);
    holder->base = realloc(holder->base, size);
    CHECK(holder->base);
    const size_t kept = size < holder->size ? size : holder->size;
    memset(holder->base + kept, 0, malloc_usable_size(holder->base) - kept);
    holder->size = size;
}

static void protect(const struct holder *holder, int protection) {
    CHECK(holder->protection == READ_WRITE ||
          mprotect(holder->base, holder->size, protection) == 0);
}

void open_holder(const struct holder *holder) {
    protect(holder, READ_WRITE);
}

void close_holder(const struct holder *holder) {
    protect(holder, holder->protection);
}
