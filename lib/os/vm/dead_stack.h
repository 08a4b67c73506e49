/*
 * The part of a stack that holds only frames which have returned.
 *
 * What lies below a stack pointer is not always dead. A mapping may hold many coroutines' stacks,
 * and a coroutine or signal handler may run in an array on a thread's stack, above frames that are
 * waiting for it. So the stack's bounds come from the kernel or from libc's descriptor of the
 * thread, never from what its frames hold, and any sign of an inner stack leaves all of it live.
 */
#pragma once

#include "lib/os/stop/registers.h"
#include "lib/os/vm/maps.h"

/* Comes before any pause that calls the next, with no lock held: libc may call malloc in it. */
void ph_dead_stack_prepare(void);

/* Of a stopped thread whose `top` lies in `mapping`. In doubt the range is empty. */
struct ph_range ph_dead_stack(const struct ph_page_reader *pages, const struct ph_mapping *mapping,
                              struct ph_stack_state state);
