#include "lib/os/process/stack.h"

#include "lib/os/core/syscall.h"
#include "policies/arithmetic.h"

#include <linux/futex.h>

/*
 * A stack pointer this far below the known part is taken to be on another stack. Linux maps nothing
 * so near the main thread's stack, which would grow with every page that we probed.
 */
#define MAX_PROBE_DISTANCE (8 * PH_MIB)

extern void *__libc_stack_end;

/* This thread's stack is readable from this address to its top. 0 until the first call. */
static PH_THREAD_LOCAL uintptr_t known_from;
static const uintptr_t *main_known_from;

/* A futex requeue of no waiters only reads the word, and every sandbox allows it. */
bool ph_is_readable(uintptr_t address) {
    const uintptr_t word = ph_round_down(address, sizeof(uint32_t));
    const long result = PH_SYSCALL(SYS_futex, word, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0, word, 0);
    return result == 0 || result == -EAGAIN;
}

void ph_own_stack_init(void) {
    main_known_from = &known_from;
}

/* Stops at the guard page, and so never includes a neighbour that might be unmapped later. */
static PH_COLD void extend_known_stack(uintptr_t top, uintptr_t stack_pointer) {
    if (known_from == 0)
        known_from = ph_round_down(top, PH_MIN_PAGE_SIZE);
    while (known_from > stack_pointer && known_from - stack_pointer < MAX_PROBE_DISTANCE &&
           ph_is_readable(known_from - PH_MIN_PAGE_SIZE))
        known_from -= PH_MIN_PAGE_SIZE;
}

struct ph_range ph_own_stack(uintptr_t stack_pointer) {
    /* glibc keeps thread-local variables at the top of the stack, except for the main thread. */
    const uintptr_t top =
        (uintptr_t)(&known_from == main_known_from ? __libc_stack_end : (void *)&known_from);
    if (PH_UNLIKELY(stack_pointer < known_from || known_from == 0))
        extend_known_stack(top, stack_pointer);
    return (struct ph_range){known_from, top};
}

#if defined(__x86_64__)
#define SWITCH_AND_CALL         \
    "    .cfi_undefined %rip\n" \
    "    push %rbp\n"           \
    "    mov %rsp, %rbp\n"      \
    "    mov %rsi, %rax\n"      \
    "    mov %rsp, %rsi\n"      \
    "    mov %rdx, %rsp\n"      \
    "    call *%rax\n"          \
    "    leave\n"               \
    "    ret\n"
#elif defined(__aarch64__)
#define SWITCH_AND_CALL              \
    "    .cfi_undefined x30\n"       \
    "    stp x29, x30, [sp, -16]!\n" \
    "    mov x29, sp\n"              \
    "    mov x3, x1\n"               \
    "    mov x1, sp\n"               \
    "    mov sp, x2\n"               \
    "    blr x3\n"                   \
    "    mov sp, x29\n"              \
    "    ldp x29, x30, [sp], 16\n"   \
    "    ret\n"
#endif

__asm__(".pushsection .text\n"
        ".balign 16\n"
        ".globl ph_call_on_stack\n"
        ".hidden ph_call_on_stack\n"
        ".type ph_call_on_stack, %function\n"
        "ph_call_on_stack:\n"
        "    .cfi_startproc\n" SWITCH_AND_CALL "    .cfi_endproc\n"
        ".size ph_call_on_stack, . - ph_call_on_stack\n"
        ".popsection");
