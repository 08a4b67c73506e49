/* What walking a stack needs of the processor and the kernel. No address given here can fault. */
#pragma once

#include "lib/os/core/metadata.h"

/* A function's registers, as they were when it made the call that returns to `pc`. */
struct ph_frame {
    uintptr_t pc, stack_pointer, frame_pointer;
};

#if defined(__x86_64__)
/* The registers' numbers in DWARF. */
enum { PH_DWARF_FRAME_POINTER = 6, PH_DWARF_STACK_POINTER = 7 };

/* The frame of the function that this is inlined into. */
PH_INLINE struct ph_frame ph_frame_here(void) {
    struct ph_frame frame;
    __asm__ volatile("mov %%rbp, %0; mov %%rsp, %1; lea 0(%%rip), %2"
                     : "=r"(frame.frame_pointer), "=r"(frame.stack_pointer), "=r"(frame.pc));
    return frame;
}

PH_INLINE uintptr_t ph_strip_return_address(uintptr_t address) {
    return address;
}
#elif defined(__aarch64__)
enum { PH_DWARF_FRAME_POINTER = 29, PH_DWARF_STACK_POINTER = 31 };

/* Claiming the link register makes the function save it first, as it would for a call. */
PH_INLINE struct ph_frame ph_frame_here(void) {
    struct ph_frame frame;
    __asm__ volatile("mov %0, x29; mov %1, sp; adr %2, . + 4"
                     : "=r"(frame.frame_pointer), "=r"(frame.stack_pointer), "=r"(frame.pc)
                     :
                     : "x30");
    return frame;
}

/* Removes the signature. The hint is XPACLRI, which older processors ignore. */
PH_INLINE uintptr_t ph_strip_return_address(uintptr_t address) {
    register uintptr_t link __asm__("x30") = address;
    __asm__("hint 7" : "+r"(link));
    return link;
}
#endif

/* The least page size, and so the unit in which memory is readable or not. */
enum { PH_MIN_PAGE_SIZE = 4096 };

/* Asks the kernel, which costs a system call. */
bool ph_is_readable(uintptr_t address);

/* At start-up, in the main thread. */
void ph_own_stack_init(void);

/*
 * As much of the calling thread's own stack as is known to be readable. It includes `stack_pointer`
 * unless that is on another stack, such as a coroutine's. The kernel is asked once for each page.
 */
struct ph_range ph_own_stack(uintptr_t stack_pointer);
