#include "lib/os/stop/trampoline.h"

#if defined(__x86_64__)

#include <sys/ptrace.h>

/*
 * The program's stack pointer is above the record and the red zone. Programs expect a system call
 * to destroy rcx, so that is free, but nothing before pushfq may change the flags. With FRED, the
 * instruction saves neither its address in rcx nor the flags in r11.
 *
 * gVisor does not restart a call that had succeeded, so the stub acts on -514 itself. A connect
 * that is made again and times out says EALREADY, where the first would have said EINPROGRESS.
 */
__asm__(".pushsection .text\n"
        ".globl ph_stub_ready, ph_stub_return\n"
        ".hidden ph_stub_ready, ph_stub_return\n"
        ".type ph_stub, @function\n"
        "ph_stub:\n"
        "    .cfi_startproc\n"
        "    .cfi_def_cfa_offset 480\n"
        "    .cfi_offset %rip, 56 - 480\n"
        "0:  mov $271, %eax\n"
        "    syscall\n"
        "ph_stub_ready:\n"
        "    lea 514(%rax), %rcx\n"
        "    jrcxz 0b\n"
        "    lea -1(%rax), %rcx\n"
        "    jrcxz 1f\n"
        "    jmp ph_stub_return\n"
        "1:  mov 72(%rsp), %rax\n"
        "    mov 80(%rsp), %rdi\n"
        "    mov 88(%rsp), %rsi\n"
        "    mov 96(%rsp), %rdx\n"
        "    syscall\n"
        "ph_stub_return:\n"
        "    lea 514(%rax), %rcx\n"
        "    jrcxz 1b\n"
        "    mov 64(%rsp), %rcx\n"
        "    pushfq\n"
        "    .cfi_adjust_cfa_offset 8\n"
        "    cmp $-114, %rax\n"
        "    jne 2f\n"
        "    mov $-115, %rax\n"
        "2:  jrcxz 3f\n"
        "    test %rax, %rax\n"
        "    lea (%rax, %rcx), %rax\n"
        "    cmovs %rcx, %rax\n"
        "3:  popfq\n"
        "    .cfi_adjust_cfa_offset -8\n"
        "    mov 8(%rsp), %rdi\n"
        "    mov 16(%rsp), %rsi\n"
        "    mov 24(%rsp), %rdx\n"
        "    mov 32(%rsp), %r10\n"
        "    mov 40(%rsp), %r8\n"
        "    mov 48(%rsp), %r9\n"
        "    lea 56(%rsp), %rsp\n"
        "    .cfi_adjust_cfa_offset -56\n"
        "    ret $480 - 64\n"
        "    .cfi_endproc\n"
        ".size ph_stub, . - ph_stub\n"
        ".popsection");

_Static_assert(SYS_ppoll == 271 && PH_RESTART_UNLESS_HANDLED == 514, "the stub must change too");

/* A call by int 0x80 is numbered otherwise. */
static bool follows_syscall_instruction(int thread, uintptr_t address) {
    enum { SYSCALL = 0x050f };
    uint64_t code = 0;
    return ph_ptrace(PTRACE_PEEKTEXT, thread, address - 2, &code) == 0 && (uint16_t)code == SYSCALL;
}

void ph_tracee_note_call(struct ph_tracee *tracee) {
    (void)tracee;
}

bool ph_tracee_find_call(const struct ph_tracee *tracee, bool (*matters)(long number, long result),
                         struct ph_interrupted_call *found) {
    const struct user_regs_struct *now = &tracee->registers.general;
    const bool from_stub = now->rip == (uintptr_t)ph_stub_return;
    *found = (struct ph_interrupted_call){
        .call = {(long)now->orig_rax, {{now->rdi, now->rsi, now->rdx, now->r10, now->r8, now->r9}}},
        .result = (long)now->rax,
        .from_stub = from_stub,
        .address = now->rip,
        .record = from_stub ? now->rsp
                            : ph_registers_stack_top(&tracee->registers) -
                                  sizeof(struct ph_trampoline_frame),
    };
    /* The number is negative outside a call. */
    return found->call.number >= 0 && matters(found->call.number, found->result) &&
           follows_syscall_instruction(tracee->id, now->rip);
}

bool ph_trampoline_can_return(const struct ph_interrupted_call *from) {
    (void)from;
    return true;
}

/* The kernel steps back by one instruction, or gives EINTR, once it has looked for signals. */
void ph_tracee_restart_call(struct ph_tracee *tracee, const struct ph_interrupted_call *from,
                            const struct ph_syscall *instead) {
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
        next->rip = ph_trampoline_address_after(instead);
    }
    ph_tracee_set_result(tracee, -PH_RESTART_UNLESS_HANDLED);
}

void ph_tracee_set_result(struct ph_tracee *tracee, long result) {
    tracee->registers.general.rax = (uintptr_t)result;
    ph_registers_set(tracee->id, &tracee->registers);
}

#endif
