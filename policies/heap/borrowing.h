/*
 * Borrowing: a class that has run out takes a free block of a slightly larger one, not a new span.
 *
 * A thread that uses many sizes a little would otherwise fault in, and keep, a span and a few
 * cached blocks for each of eight classes in every power of two.
 */
#pragma once

#include "policies/arithmetic.h"

/* How many of the next classes may lend: the last is at most half as large again. */
enum { PH_LENDING_CLASSES = 4 };

/*
 * A loan takes a slow path each time. Once the loans have cost about as much as faulting in a few
 * blocks would, the class gets a span. Below 1 KiB there is too little to save.
 */
static inline bool ph_may_borrow(size_t block_size, size_t loans) {
    return block_size >= PH_KIB && loans < block_size / 16;
}

/* Only a class with few spans lends. That bounds the waste, since a borrowed block may live on. */
static inline bool ph_may_lend(size_t spans) {
    return spans <= 8;
}
