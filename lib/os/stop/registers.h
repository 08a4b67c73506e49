/* A stopped thread's registers and memory. Only its tracer may call these functions. */
#pragma once

#include "lib/os/core/syscall.h"

#include <stdbool.h>
#include <sys/user.h>

struct ph_registers {
    struct user_regs_struct general;
    uintptr_t thread_pointer; /* 0 if the kernel does not tell; never written back */
};

/* What shows which stack a thread is on, and how much of that is in use. */
struct ph_stack_state {
    uintptr_t top; /* the stack pointer, less any red zone */
    uintptr_t thread_pointer;
    uintptr_t link_register; /* a return address that may not be on the stack yet, or 0 */
};

/* The largest set is aarch64's matrix, of up to 64 KiB. */
enum { PH_REGISTER_SET_LIMIT = 68 * 1024 };

static inline long ph_ptrace(unsigned request, int thread, uintptr_t address, void *data) {
    return PH_RAW_SYSCALL(SYS_ptrace, request, (uintptr_t)thread, address, (uintptr_t)data);
}

/* Whether PTRACE_PEEKSIGINFO exists. gVisor lacks it. */
bool ph_ptrace_lists_signals(int thread);

/* PTRACE_GETREGSET or PTRACE_SETREGSET. The number of bytes moved, or minus an error number. */
long ph_register_transfer(unsigned request, int thread, unsigned set, void *bytes, size_t size);

bool ph_registers_get(int thread, struct ph_registers *registers);
void ph_registers_set(int thread, struct ph_registers *registers);

/* Less the red zone. */
uintptr_t ph_registers_stack_top(const struct ph_registers *registers);
struct ph_stack_state ph_registers_stack_state(const struct ph_registers *registers);

/* The other sets that can hold a pointer: vectors, and the base of thread-local storage. */
size_t ph_register_set_count(void);
/* Returns its size, which is 0 if this processor lacks it, or -1. */
long ph_register_set_get(int thread, size_t index, void *bytes);

/* The memory is the tracer's too, but these fail where a load or store would fault. */
bool ph_tracee_read(int thread, uintptr_t address, void *bytes, size_t size);
bool ph_tracee_write(int thread, uintptr_t address, void *bytes, size_t size);
