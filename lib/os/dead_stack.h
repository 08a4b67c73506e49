/*
 * The part of a stack that holds only frames which have returned.
 *
 * What lies below a stack pointer is not always dead. A mapping may hold many coroutines' stacks,
 * and a coroutine or signal handler may run in an array on a thread's stack, above frames that are
 * waiting for it. So this looks above the stack pointer for proof of whose stack it is.
 */
#pragma once

#include "lib/os/maps.h"

/* `top` is a stopped thread's stack pointer, and lies in `mapping`. In doubt the range is empty. */
struct ph_range ph_dead_stack(const struct ph_pages *pages, const struct ph_mapping *mapping,
                              uintptr_t top);
