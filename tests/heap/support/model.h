/*
 * A program that makes arbitrary calls, and knows exactly which blocks it holds and what is in
 * them. It aborts if a call breaks the contract. Each thread may have a model of its own.
 */
#pragma once

#include "tests/heap/support/choices.h"

struct block {
    char *address;
    size_t usable;
    size_t stride; /* both ends are filled, and between them one word in this many bytes */
    uint64_t key;  /* decides the contents */
};

struct model {
    struct choices choices;
    size_t budget;  /* it frees instead of allocating while it holds more bytes than this */
    size_t largest; /* the largest request that it makes */
    bool favours_large;

    struct block *blocks; /* oldest first */
    size_t count, capacity, bytes;
    uint64_t keys;
    size_t failures; /* requests that failed and had a reason to */
};

/* Allocates, frees or resizes one block or many. */
void model_step(struct model *model);

/* Single calls. An alignment of 0 is plain malloc. False if memory ran out. */
bool model_allocate(struct model *model, size_t size, size_t alignment, bool zeroed);
bool model_resize(struct model *model, size_t index, size_t size);
/* Frees every `step`th block from `from` up to `to`; downwards if that is negative. */
void model_free(struct model *model, size_t from, size_t to, ptrdiff_t step);

/* Hands over its `count` newest blocks, or as many as it has. */
void model_give(struct model *model, struct model *receiver, size_t count);

/* Checks the heap, the blocks' contents, and that the walk and the counters find just these blocks.
 */
void model_check(const struct model *model);

/* Checks, frees everything, and checks that a trim leaves nothing behind. */
void model_finish(struct model *model);
