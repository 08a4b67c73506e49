#include "lib/os/process/stack_switch.h"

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
