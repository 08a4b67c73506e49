#include "lib/os/process/stack.h"

#include "lib/os/core/syscall.h"
#include "policies/arithmetic.h"

#include <linux/futex.h>

/*
 * A stack pointer this far below the known part is taken to be on another stack. Linux maps nothing
 * so near the main thread's, which would grow with every page that we asked about.
 */
#define LONGEST_STRIDE (8 * PH_MIB)

extern void *__libc_stack_end;

/* From here to the top, this thread's stack is readable. 0 until the first call. */
static PH_THREAD_LOCAL uintptr_t known_from;
static const uintptr_t *main_known_from;

/* Requeueing no waiters only reads the word. Every sandbox allows it. */
bool ph_is_readable(uintptr_t address) {
    const uintptr_t word = ph_round_down(address, sizeof(uint32_t));
    const long result = PH_SYSCALL(SYS_futex, word, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0, word, 0);
    return result == 0 || result == -EAGAIN;
}

void ph_own_stack_init(void) {
    main_known_from = &known_from;
}

/* It stops at the guard page, so it never takes in a neighbour, which might be unmapped later. */
static PH_COLD void explore(uintptr_t top, uintptr_t stack_pointer) {
    if (known_from == 0)
        known_from = ph_round_down(top, PH_MIN_PAGE_SIZE);
    while (known_from > stack_pointer && known_from - stack_pointer < LONGEST_STRIDE &&
           ph_is_readable(known_from - PH_MIN_PAGE_SIZE))
        known_from -= PH_MIN_PAGE_SIZE;
}

struct ph_range ph_own_stack(uintptr_t stack_pointer) {
    /* glibc keeps the variables of every thread but the first at the top of its stack. */
    const uintptr_t top =
        (uintptr_t)(&known_from == main_known_from ? __libc_stack_end : (void *)&known_from);
    if (PH_UNLIKELY(stack_pointer < known_from || known_from == 0))
        explore(top, stack_pointer);
    return (struct ph_range){known_from, top};
}
