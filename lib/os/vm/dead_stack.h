/*
 * Finds the dead part of a stack, which holds only frames that have returned.
 *
 * Memory below a stack pointer is not always dead. A mapping may hold many coroutines' stacks, and
 * a coroutine or signal handler may run in an array on a thread's stack, above frames that are
 * still live. So the stack's bounds come from the kernel or from libc's thread descriptor, never
 * from the frames' contents, and any sign of such an inner stack leaves the whole stack live.
 */
#pragma once

#include "lib/os/process/stack.h"
#include "lib/os/vm/maps.h"

/* Call before any pause that uses ph_dead_stack, with no lock held: libc may call malloc. */
void ph_dead_stack_prepare(void);

/* Returns a stopped thread's dead range, which is empty if unsure. `mapping` holds its `top`. */
struct ph_range ph_dead_stack(const struct ph_page_reader *pages, const struct ph_mapping *mapping,
                              struct ph_stack_state state);
