/*
 * Calls a function on another stack.
 *
 * It is an ordinary call and return, so the thread's shadow stack, if it has one, stays in use.
 * makecontext would map a new shadow stack each time, which glibc on x86-64 never frees.
 */
#pragma once

#include "lib/os/core/compiler.h"

#include <stdint.h>

/* `stack_pointer` is the lowest address in use on the caller's stack. */
typedef void ph_stack_job(void *argument, uintptr_t stack_pointer);

/* `stack_end` is aligned to 16 bytes. A backtrace from `run` ends at this call. */
PH_HIDDEN void ph_call_on_stack(void *argument, ph_stack_job *run, void *stack_end);
