#include "lib/os/detour.h"

#if defined(__x86_64__)

/*
 * The program's stack pointer is above the record and the red zone. A system call leaves the return
 * address in rcx and the flags in r11, so both are free, but nothing between the two calls may
 * change the flags. A connect that is made again and times out says EALREADY, where the first would
 * have said EINPROGRESS.
 */
__asm__(".pushsection .text\n"
        ".globl ph_stub_ready, ph_stub_return\n"
        ".hidden ph_stub_ready, ph_stub_return\n"
        ".type ph_stub, @function\n"
        "ph_stub:\n"
        "    .cfi_startproc\n"
        "    .cfi_def_cfa_offset 480\n"
        "    .cfi_offset %rip, 56 - 480\n"
        "    syscall\n"
        "ph_stub_ready:\n"
        "    lea -1(%rax), %rcx\n"
        "    jrcxz 0f\n"
        "    jmp ph_stub_return\n"
        "0:  mov 72(%rsp), %rax\n"
        "    mov 80(%rsp), %rdi\n"
        "    mov 88(%rsp), %rsi\n"
        "    mov 96(%rsp), %rdx\n"
        "    syscall\n"
        "ph_stub_return:\n"
        "    cmp $-114, %rax\n"
        "    jne 1f\n"
        "    mov $-115, %rax\n"
        "1:  mov 64(%rsp), %rcx\n"
        "    jrcxz 2f\n"
        "    test %rax, %rax\n"
        "    lea (%rax, %rcx), %rax\n"
        "    cmovs %rcx, %rax\n"
        "2:  mov 8(%rsp), %rdi\n"
        "    mov 16(%rsp), %rsi\n"
        "    mov 24(%rsp), %rdx\n"
        "    mov 32(%rsp), %r10\n"
        "    mov 40(%rsp), %r8\n"
        "    mov 48(%rsp), %r9\n"
        "    mov 56(%rsp), %rcx\n"
        "    .cfi_register %rip, %rcx\n"
        "    push %r11\n"
        "    .cfi_adjust_cfa_offset 8\n"
        "    popfq\n"
        "    .cfi_adjust_cfa_offset -8\n"
        "    lea 480(%rsp), %rsp\n"
        "    .cfi_def_cfa_offset 0\n"
        "    notrack jmp *%rcx\n"
        "    .cfi_endproc\n"
        ".size ph_stub, . - ph_stub\n"
        ".popsection");

void ph_detour_look_ahead(struct ph_tracee *tracee) {
    (void)tracee;
}

bool ph_detour_find(const struct ph_tracee *tracee, bool (*matters)(long number, long result),
                    struct ph_return *found) {
    const struct user_regs_struct *now = &tracee->registers.general;
    const bool from_stub = now->rip == (uintptr_t)ph_stub_return;
    *found = (struct ph_return){
        .call = {(long)now->orig_rax, {{now->rdi, now->rsi, now->rdx, now->r10, now->r8, now->r9}}},
        .result = (long)now->rax,
        .from_stub = from_stub,
        .address = now->rip,
        .record = from_stub ? now->rsp
                            : ph_registers_stack_top(&tracee->registers) - sizeof(struct ph_detour),
    };
    /* The number is -1 outside a call. A 32-bit call, numbered otherwise, does not set rcx. */
    return now->rcx == now->rip && matters(found->call.number, found->result);
}

bool ph_detour_is_open(const struct ph_tracee *tracee, const struct ph_return *from) {
    (void)tracee;
    (void)from;
    return true;
}

/* The kernel steps back by one instruction, or gives EINTR, once it has looked for signals. */
void ph_detour_send(struct ph_tracee *tracee, const struct ph_return *from,
                    const struct ph_call *instead) {
    struct user_regs_struct *next = &tracee->registers.general;
    if (instead) {
        const uintptr_t *value = instead->arguments.value;
        next->orig_rax = (uintptr_t)instead->number;
        next->rdi = value[0];
        next->rsi = value[1];
        next->rdx = value[2];
        next->r10 = value[3];
        next->r8 = value[4];
        next->r9 = value[5];
        next->rsp = from->record;
        next->rip = next->rcx = ph_stub_after(instead);
    }
    ph_detour_end(tracee, -PH_RESTART_UNLESS_HANDLED);
}

void ph_detour_end(struct ph_tracee *tracee, long result) {
    tracee->registers.general.rax = (uintptr_t)result;
    ph_registers_set(tracee->id, &tracee->registers);
}

#endif
