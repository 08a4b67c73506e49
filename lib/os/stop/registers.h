/*
 * A stopped thread's registers and memory. Only its tracer may call these functions, except that a
 * thread in the stop signal's handler may read and write its own memory.
 */
#pragma once

#include "lib/os/core/syscall.h"
#include "lib/os/process/stack.h"

#include <sys/user.h>

/* In place of an id: the calling thread, whose registers are in a signal context. */
enum { PH_SELF_TRACEE = 0 };

struct ph_registers {
    struct user_regs_struct general;
    uintptr_t thread_pointer; /* 0 if the kernel does not tell; never written back */
};

/* The largest set is aarch64's matrix, of up to 64 KiB. */
enum { PH_REGISTER_SET_LIMIT = 68 * 1024 };

/* A shadow stack's register set: its first word is 0 if that is off, its last is the pointer. */
#if defined(__x86_64__)
enum { PH_SHADOW_STACK_SET = 0x204, PH_SHADOW_STACK_WORDS = 1 };
#else
enum { PH_SHADOW_STACK_SET = 0x410, PH_SHADOW_STACK_WORDS = 3 };
#define PH_SVC_INSTRUCTION 0xd4000001U
#endif

static inline long ph_ptrace(unsigned request, int thread, uintptr_t address, void *data) {
    return PH_RAW_SYSCALL(SYS_ptrace, request, thread, address, data);
}

/* Whether PTRACE_PEEKSIGINFO exists. gVisor lacks it. */
bool ph_ptrace_lists_signals(int thread);

/* Does PTRACE_GETREGSET or PTRACE_SETREGSET. Returns the size, or minus an error number. */
long ph_register_transfer(unsigned request, int thread, unsigned set, void *bytes, size_t size);

bool ph_registers_get(int thread, struct ph_registers *registers);
void ph_registers_set(int thread, struct ph_registers *registers);

struct ph_stack_state ph_registers_stack_state(const struct ph_registers *registers);

/*
 * Returns an address that may be in no register, or 0. On x86-64, glibc's memcmp and its like keep
 * the address of one operand, and only the distance to the other.
 */
uintptr_t ph_registers_implied_address(const struct user_regs_struct *general);

/* The number of other register sets that can hold a pointer: vectors, and the thread pointer. */
extern PH_HIDDEN const size_t ph_register_set_count;
/* Reads one of those sets. Returns its size, 0 if this processor lacks it, or -1 on failure. */
long ph_register_set_get(int thread, size_t index, void *bytes);

/* The tracer shares the thread's memory, but these fail where a load or store would fault. */
bool ph_tracee_read(int thread, uintptr_t address, void *bytes, size_t size);
bool ph_tracee_write(int thread, uintptr_t address, void *bytes, size_t size);

/* Whether code belongs to libc. It is always false before glibc 2.35. Takes no lock. */
bool ph_is_in_libc(uintptr_t address);
