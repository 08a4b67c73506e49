/*
 * Here the result overwrites the first argument, and the kernel has decided against a restart, and
 * forgotten that there was a call, before it lets a tracer look. So the call is read from /proc
 * just before the stop, and one that begins after that is not found.
 */
#include "lib/os/stop/trampoline.h"

#if defined(__aarch64__)

#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <string.h>
#include <sys/ptrace.h>

/*
 * The program's stack pointer is above the record. The way back is through x17, and by ret, which
 * needs no landing pad. A connect that is made again and times out says EALREADY, where the first
 * would have said EINPROGRESS.
 */
__asm__(".pushsection .text\n"
        ".balign 4\n"
        ".globl ph_stub_ready, ph_stub_return\n"
        ".hidden ph_stub_ready, ph_stub_return\n"
        ".type ph_stub, %function\n"
        "ph_stub:\n"
        "    .cfi_startproc\n"
        "    .cfi_return_column 17\n"
        "    .cfi_def_cfa_offset 352\n"
        "    .cfi_offset 17, 56 - 352\n"
        "    svc 0\n"
        "ph_stub_ready:\n"
        "    sub x1, x0, 1\n"
        "    cbnz x1, ph_stub_return\n"
        "    ldp x8, x0, [sp, 72]\n"
        "    ldp x1, x2, [sp, 88]\n"
        "    svc 0\n"
        "ph_stub_return:\n"
        "    add x1, x0, 114\n"
        "    cbnz x1, 1f\n"
        "    mov x0, -115\n"
        "1:  ldr x1, [sp, 64]\n"
        "    cbz x1, 2f\n"
        "    bic x0, x0, x0, asr 63\n"
        "    add x0, x0, x1\n"
        "2:  ldr x8, [sp]\n"
        "    ldp x1, x2, [sp, 16]\n"
        "    ldp x3, x4, [sp, 32]\n"
        "    ldp x5, x17, [sp, 48]\n"
        "    .cfi_same_value 17\n"
        "    add sp, sp, 352\n"
        "    .cfi_def_cfa_offset 0\n"
        "    ret x17\n"
        "    .cfi_endproc\n"
        ".size ph_stub, . - ph_stub\n"
        ".popsection");

enum { INSTRUCTION_SIZE = 4 };

static bool is_counted(long number) {
    return number == SYS_read || number == SYS_readv || number == SYS_write || number == SYS_writev;
}

void ph_tracee_note_call(struct ph_tracee *tracee) {
    tracee->seen = ph_thread_blocked_call(tracee->threads, tracee->id);
    if (tracee->seen.pc && is_counted(tracee->seen.call.number)) {
        tracee->transfers = ph_thread_io_count(tracee->threads, tracee->id);
        tracee->seen = ph_thread_blocked_call(tracee->threads, tracee->id);
    }
}

/* Otherwise it may have returned and made the same call again, on another descriptor. */
static bool has_ended_one_call(const struct ph_tracee *tracee) {
    return tracee->transfers && is_counted(tracee->seen.call.number) &&
           ph_thread_io_count(tracee->threads, tracee->id) == tracee->transfers + 1;
}

bool ph_tracee_find_call(const struct ph_tracee *tracee, bool (*matters)(long number, long result),
                         struct ph_interrupted_call *found) {
    const struct user_regs_struct *now = &tracee->registers.general;
    const struct ph_blocked_call *seen = &tracee->seen;
    const unsigned long long *x = now->regs;
    const bool from_stub = now->pc == (uintptr_t)ph_stub_return;
    *found = (struct ph_interrupted_call){
        .call = {(long)x[8], {{seen->call.arguments.value[0], x[1], x[2], x[3], x[4], x[5]}}},
        .result = (long)x[0],
        .from_stub = from_stub,
        .address = now->pc,
        .record = from_stub ? now->sp : now->sp - sizeof(struct ph_trampoline_frame),
    };
    if (!matters(found->call.number, found->result))
        return false;
    const bool was_seen = seen->pc == now->pc && seen->stack_pointer == now->sp &&
                          memcmp(&seen->call, &found->call, sizeof seen->call) == 0;
    /* The record has the first argument. But an EINTR that was not foreseen may be a handler's. */
    if (from_stub)
        return was_seen || found->result > 0;
    found->doubtful = was_seen && !has_ended_one_call(tracee);
    return was_seen;
}

#if __GLIBC_PREREQ(2, 35)
static bool is_in_libc(uintptr_t address) {
    struct dl_find_object libc;
    return _dl_find_object((void *)gnu_get_libc_version(), &libc) == 0 &&
           address >= (uintptr_t)libc.dlfo_map_start && address < (uintptr_t)libc.dlfo_map_end;
}
#else
static bool is_in_libc(uintptr_t address) {
    (void)address;
    return false;
}
#endif

/* libc's wrappers keep nothing in x17, but inlined calls may. */
bool ph_trampoline_can_return(const struct ph_interrupted_call *from) {
    return from->from_stub || is_in_libc(from->address);
}

/* epoll_pwait's mask is still in force. A signal that only it lets in must wait for the new call.
 */
static void restore_signal_mask(const struct ph_tracee *tracee) {
    uint64_t mask = 0;
    if (ph_ptrace(PTRACE_GETSIGMASK, tracee->id, sizeof mask, &mask) == 0)
        ph_ptrace(PTRACE_SETSIGMASK, tracee->id, sizeof mask, &mask);
}

void ph_tracee_restart_call(struct ph_tracee *tracee, const struct ph_interrupted_call *from,
                            const struct ph_syscall *instead) {
    struct user_regs_struct *next = &tracee->registers.general;
    const struct ph_syscall *call = instead ? instead : &from->call;
    for (size_t index = 0; index < 6; index++)
        next->regs[index] = call->arguments.value[index];
    next->regs[8] = (uintptr_t)call->number;
    if (instead) {
        next->sp = from->record;
        next->pc = ph_trampoline_address_after(instead);
    }
    if (ph_thread_has_handler_due(tracee->threads, tracee->id, tracee->signal)) {
        ph_tracee_set_result(tracee, -EINTR);
        return;
    }
    restore_signal_mask(tracee);
    next->pc -= INSTRUCTION_SIZE;
    ph_registers_set(tracee->id, &tracee->registers);
}

void ph_tracee_set_result(struct ph_tracee *tracee, long result) {
    tracee->registers.general.regs[0] = (uintptr_t)result;
    ph_registers_set(tracee->id, &tracee->registers);
}

#endif
