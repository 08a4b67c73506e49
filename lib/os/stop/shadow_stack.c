#include "lib/os/stop/shadow_stack.h"

#include "lib/os/stop/registers.h"

#include <sys/ptrace.h>

/*
 * Each processor has a register set whose first word is zero if the stack is off, and whose last is
 * the stack's pointer. Processors without shadow stacks ignore the instructions.
 */
#if defined(__x86_64__)
enum { REGISTER_SET = 0x204, WORDS = 1 };

bool ph_has_shadow_stack(void) {
    uint64_t pointer = 0;
    __asm__ volatile("rdsspq %0" : "+r"(pointer));
    return pointer;
}
#elif defined(__aarch64__)
enum { REGISTER_SET = 0x410, WORDS = 3 };

/* The hint is CHKFEAT, which clears the bits of the features that are on. */
bool ph_has_shadow_stack(void) {
    register uint64_t features __asm__("x16") = 1;
    __asm__ volatile("hint 40" : "+r"(features));
    return !features;
}
#endif

bool ph_shadow_stack_push(int thread, uintptr_t address) {
    uint64_t set[WORDS] = {0};
    if (ph_register_transfer(PTRACE_GETREGSET, thread, REGISTER_SET, set, sizeof set) < 0 ||
        !set[0])
        return true;
    set[WORDS - 1] -= sizeof address;
    /* process_vm_writev is not allowed to write to a shadow stack. */
    return ph_ptrace(PTRACE_POKEDATA, thread, set[WORDS - 1], (void *)address) == 0 &&
           ph_register_transfer(PTRACE_SETREGSET, thread, REGISTER_SET, set, sizeof set) > 0;
}
