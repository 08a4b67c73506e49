/* Aborts, with one line, a program that hands the heap a block which is not live. */
#pragma once

#include "lib/os/core/lock.h"
#include "lib/os/core/output.h"

static inline _Noreturn void ph_abort_not_live(const void *block) {
    ph_skips_locking = true;
    ph_fatal("double free or invalid pointer: the block at %p is already free", block);
}

static inline _Noreturn void ph_abort_not_a_block(const void *address) {
    ph_skips_locking = true;
    ph_fatal("invalid pointer: %p is not the start of a block", address);
}
