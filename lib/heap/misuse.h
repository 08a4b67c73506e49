/* The end of a program that hands the heap a block which is not live. */
#pragma once

#include "lib/os/lock.h"
#include "lib/os/output.h"

/* We may hold a lock, and a crash handler that allocates must not wait for it for ever. */
static inline void ph_stop_locking(void) {
    ph_holds_every_lock = true;
}

static inline _Noreturn void ph_abort_not_live(const void *block) {
    ph_stop_locking();
    ph_fatal("double free or invalid pointer: the block at %p is already free", block);
}

static inline _Noreturn void ph_abort_not_a_block(const void *address) {
    ph_stop_locking();
    ph_fatal("invalid pointer: %p is not the start of a block", address);
}
