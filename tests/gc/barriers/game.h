/*
 * A shell game against the marker. Each token has exactly one pointer to it, and that keeps moving
 * between the cells of holders: blocks, mappings and stacks of every sort. So a marker that misses
 * one write loses a token, which then shows as poison or as another token.
 *
 * It leaves no dangling pointer where writes are tracked, so PHALLOC_GC_VERIFY has no dispute.
 */
#pragma once

#include "tests/gc/paced.h"
#include "tests/gc/roots/places.h"
#include "tests/heap/support/choices.h"

enum { CELLS = 12, HOLDERS = 40 };

/* What holders are made of. */
enum memory_type {
    SMALL_BLOCK,
    LONG_BLOCK,
    LARGE_BLOCK,
    GROWING_BLOCK,   /* realloc */
    PROTECTED_BLOCK, /* mprotect between the writes */
    CLEARED_BLOCK,   /* MADV_DONTNEED, or MAP_FIXED over it */
    UNFORKED_BLOCK,  /* MADV_DONTFORK or MADV_WIPEONFORK */
    ADDED_BLOCK,     /* pointer-free, with phalloc_gc_add_roots */
    MAPPING,
    MOVING_MAPPING, /* mremap */
    PROTECTED_MAPPING,
    CLEARED_MAPPING,
    UNFORKED_MAPPING,
    SHARED_MAPPING,
    FILE_MAPPING,
    STATIC_DATA,
    LITTLE_DATA, /* too little to be tracked */
    DEEP_STACK,  /* of a thread that sleeps */
    MEMORY_TYPES
};

#define ON(type) (1U << (type))
#define ON_BLOCKS (ON(SMALL_BLOCK) | ON(LONG_BLOCK) | ON(LARGE_BLOCK))
#define ON_ANYTHING (ON(MEMORY_TYPES) - 1)
#define ON_UNFORKED (ON(UNFORKED_BLOCK) | ON(UNFORKED_MAPPING) | ON(SHARED_MAPPING))

struct holder {
    enum memory_type type;
    char *base;
    size_t size;
    int protection; /* between the writes */
    struct cell {
        size_t offset;
        uint64_t serial; /* of its token; 0 if it has none */
    } cells[CELLS];
};

struct rules {
    unsigned types;
    bool writes_by_kernel, has_finalizers, has_weak_references;
    bool trades; /* with the games of other threads */
};

struct game;

/* A game belongs to one thread at a time. */
struct game *start_game(struct rules rules, uint64_t seed);
void make_moves(struct game *game, size_t count);
/* Checks every token. */
void audit(struct game *game);

/* Moves between the smallest steps of the collector's, until this many more cycles have ended. */
void play_in_steps(struct game *game, uint64_t cycles);
/* Moves, and leaves the collector to its own pace. */
void play_freely(struct game *game, uint64_t cycles);

/* holders.c. */

/* Its memory is zeroed. */
void make_holder(struct holder *holder, struct choices *choices);
/* Of an empty one: replaces its memory, or some of its pages. */
void renew_holder(struct holder *holder, struct choices *choices);
/* Moves or resizes its memory with the first `used` bytes, if it is of that sort. */
void shift_holder(struct holder *holder, size_t used, struct choices *choices);
/* Exchanges the pages of two moving mappings. */
void exchange_pages(const struct holder *first, const struct holder *second);

void open_holder(const struct holder *holder);
void close_holder(const struct holder *holder);

/* With a stack too small to be tracked, whose dead frames would be dangling pointers. */
pthread_t start_small_thread(void *(*function)(void *), void *argument);
