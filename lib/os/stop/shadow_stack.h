/* The processor's own stack of return addresses: CET on x86-64, and GCS on aarch64. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

bool ph_has_shadow_stack(void);

/*
 * In the tracer: pushes a return address on a stopped thread's shadow stack. Also returns true if
 * the thread has no shadow stack. A failure changes nothing.
 */
bool ph_shadow_stack_push(int thread, uintptr_t address);
