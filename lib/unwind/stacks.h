/*
 * Captures call stacks inside malloc, and gives each distinct one a small number.
 *
 * It follows the unwind tables, so it needs no frame pointers, and reads them once for each return
 * address. A stack that has been seen before costs no lock and no system call. It never calls
 * malloc, changes errno or faults: at a frame that it does not understand, the stack ends.
 */
#pragma once

#include "lib/unwind/modules.h"

/* Stacks are numbered from 1 in order of appearance. 0 is the empty stack. */
typedef uint32_t ph_stack_id;

enum { PH_MAX_FRAMES = 64 };

struct ph_call_site {
    const struct ph_module *module; /* NULL for generated code */
    uintptr_t address;              /* of the last byte of the call instruction */
    ph_stack_id site;               /* the stack of this call alone */
};

/* At start-up, while there is one thread. A second call does nothing. */
void ph_stacks_start(void);

/*
 * The innermost `depth` calls that led into phalloc. `caller` is the return address of a function
 * of ours that is running, or that jumped to one. The calling thread holds no lock, or every lock.
 */
ph_stack_id ph_stack_capture(const void *caller, size_t depth);

/* The same, for a user that does not capture the stack of every allocation. */
ph_stack_id ph_stack_sample(const void *caller);

/* Lists a stack's calls, innermost first, and returns how many there are. It takes a lock. */
size_t ph_stack_calls(ph_stack_id stack, struct ph_call_site calls[PH_MAX_FRAMES]);
