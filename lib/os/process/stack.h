/*
 * Stacks: the current frame, this thread's readable bounds, and calls on another stack. No address
 * passed to these functions can cause a fault.
 */
#pragma once

#include "lib/os/core/metadata.h"

/* A function's registers, as they were when it made the call that returns to `pc`. */
struct ph_frame {
    uintptr_t pc, stack_pointer, frame_pointer;
};

#if defined(__x86_64__)
/* The registers' numbers in DWARF. */
enum { PH_DWARF_FRAME_POINTER = 6, PH_DWARF_STACK_POINTER = 7 };

/* Returns the frame of the function that this is inlined into. */
PH_INLINE struct ph_frame ph_frame_here(void) {
    struct ph_frame frame;
    __asm__ volatile("mov %%rbp, %0; mov %%rsp, %1; lea 0(%%rip), %2"
                     : "=r"(frame.frame_pointer), "=r"(frame.stack_pointer), "=r"(frame.pc));
    return frame;
}

PH_INLINE uintptr_t ph_strip_return_address(uintptr_t address) {
    return address;
}

/* Whether this thread has a hardware shadow stack. Older processors ignore the instruction. */
static inline bool ph_has_shadow_stack(void) {
    uint64_t pointer = 0;
    __asm__ volatile("rdsspq %0" : "+r"(pointer));
    return pointer;
}
#elif defined(__aarch64__)
enum { PH_DWARF_FRAME_POINTER = 29, PH_DWARF_STACK_POINTER = 31 };

/* Clobbering the link register makes the function save it first, as it would for a call. */
PH_INLINE struct ph_frame ph_frame_here(void) {
    struct ph_frame frame;
    __asm__ volatile("mov %0, x29; mov %1, sp; adr %2, . + 4"
                     : "=r"(frame.frame_pointer), "=r"(frame.stack_pointer), "=r"(frame.pc)
                     :
                     : "x30");
    return frame;
}

/* Removes the pointer authentication code. The hint is XPACLRI, which older processors ignore. */
PH_INLINE uintptr_t ph_strip_return_address(uintptr_t address) {
    register uintptr_t link __asm__("x30") = address;
    __asm__("hint 7" : "+r"(link));
    return link;
}

/* The hint is CHKFEAT, which clears the bits of the features that are on. */
static inline bool ph_has_shadow_stack(void) {
    register uint64_t features __asm__("x16") = 1;
    __asm__ volatile("hint 40" : "+r"(features));
    return !features;
}
#endif

/* The smallest page size of any system, and so the unit in which memory is readable or not. */
enum { PH_MIN_PAGE_SIZE = 4096 };

/* Whether a load from `address` would succeed. It costs a system call. */
bool ph_is_readable(uintptr_t address);

/* Call at start-up, in the main thread. */
void ph_own_stack_init(void);

/*
 * Returns the part of this thread's own stack that is known to be readable. It includes
 * `stack_pointer` unless that is on another stack. The kernel is asked once for each page.
 */
struct ph_range ph_own_stack(uintptr_t stack_pointer);

/* The registers that show which stack a thread is on, and how much of it is in use. */
struct ph_stack_state {
    uintptr_t top; /* the stack pointer, less any red zone */
    uintptr_t thread_pointer;
    uintptr_t link_register; /* a return address that may not be on the stack yet, or 0 */
};

/* `stack_pointer` is the lowest address in use on the caller's stack. */
typedef void ph_stack_job(void *argument, uintptr_t stack_pointer);

/*
 * Calls `run` on the stack that ends at `stack_end`, which is aligned to 16 bytes. A backtrace from
 * `run` ends here. This is an ordinary call and return, so any shadow stack stays in use.
 * makecontext would map a new shadow stack each time, which glibc on x86-64 never frees.
 */
PH_HIDDEN void ph_call_on_stack(void *argument, ph_stack_job *run, void *stack_end);
