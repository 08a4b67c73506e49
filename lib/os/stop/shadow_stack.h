/* The processor's own stack of return addresses: CET on x86-64, and GCS on aarch64. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Whether this thread has one. */
bool ph_has_shadow_stack(void);

/*
 * In the tracer: records a call on a stopped thread's shadow stack, so that it may return to
 * `address`. True also if it has none. A failure changes nothing.
 */
bool ph_shadow_stack_push(int thread, uintptr_t address);
