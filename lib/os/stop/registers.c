#include "lib/os/stop/registers.h"

#include "lib/os/vm/page_reader.h"

#include <dlfcn.h>
#include <elf.h>
#include <gnu/libc-version.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

#if defined(__x86_64__)

enum { RED_ZONE = 128 };
static const unsigned other_sets[] = {NT_FPREGSET, NT_X86_XSTATE};

struct ph_stack_state ph_registers_stack_state(const struct ph_registers *registers) {
    return (struct ph_stack_state){registers->general.rsp - RED_ZONE, registers->thread_pointer, 0};
}

uintptr_t ph_registers_implied_address(const struct user_regs_struct *general) {
    /* A system call leaves the address after its two bytes in rcx. Its arguments imply nothing. */
    return general->rcx - general->rip > 2 ? general->rdi + general->rsi : 0;
}

static uintptr_t get_thread_pointer(int thread, const struct user_regs_struct *general) {
    (void)thread;
    return general->fs_base;
}

#elif defined(__aarch64__)

/* Newer than some C libraries' headers. */
enum { SET_STREAMING_SVE = 0x40b, SET_MATRIX = 0x40c };
static const unsigned other_sets[] = {NT_FPREGSET, NT_ARM_TLS, NT_ARM_SVE, SET_STREAMING_SVE,
                                      SET_MATRIX};

struct ph_stack_state ph_registers_stack_state(const struct ph_registers *registers) {
    const struct user_regs_struct *general = &registers->general;
    return (struct ph_stack_state){general->sp, registers->thread_pointer, general->regs[30]};
}

uintptr_t ph_registers_implied_address(const struct user_regs_struct *general) {
    (void)general;
    return 0;
}

static uintptr_t get_thread_pointer(int thread, const struct user_regs_struct *general) {
    (void)general;
    uintptr_t pointer = 0;
    ph_register_transfer(PTRACE_GETREGSET, thread, NT_ARM_TLS, &pointer, sizeof pointer);
    return pointer;
}

#endif

bool ph_ptrace_lists_signals(int thread) {
    struct __ptrace_peeksiginfo_args none = {0};
    return ph_ptrace(PTRACE_PEEKSIGINFO, thread, (uintptr_t)&none, NULL) != -EIO;
}

long ph_register_transfer(unsigned request, int thread, unsigned set, void *bytes, size_t size) {
    struct iovec vector = {bytes, size};
    const long result = ph_ptrace(request, thread, set, &vector);
    return result < 0 ? result : (long)vector.iov_len;
}

bool ph_registers_get(int thread, struct ph_registers *registers) {
    if (ph_register_transfer(PTRACE_GETREGSET, thread, NT_PRSTATUS, &registers->general,
                             sizeof registers->general) != sizeof registers->general)
        return false;
    registers->thread_pointer = get_thread_pointer(thread, &registers->general);
    return true;
}

void ph_registers_set(int thread, struct ph_registers *registers) {
    if (thread != PH_SELF_TRACEE)
        ph_register_transfer(PTRACE_SETREGSET, thread, NT_PRSTATUS, &registers->general,
                             sizeof registers->general);
}

const size_t ph_register_set_count = sizeof other_sets / sizeof *other_sets;

long ph_register_set_get(int thread, size_t index, void *bytes) {
    const long size = ph_register_transfer(PTRACE_GETREGSET, thread, other_sets[index], bytes,
                                           PH_REGISTER_SET_LIMIT);
    if (size == -EINVAL || size == -ENODEV)
        return index > 0 ? 0 : -1;
    return size >= 0 && size < PH_REGISTER_SET_LIMIT ? size : -1;
}

/* A filter that forbids ptrace may forbid process_vm_readv too. */
static bool copy_own(void *to, const void *from, uintptr_t address, size_t size) {
    PH_ASSERT(size > 0 && size <= PH_MIN_PAGE_SIZE);
    return ph_is_readable(address) && ph_is_readable(address + size - 1) && memcpy(to, from, size);
}

/* gVisor lacks process_vm_readv and process_vm_writev, so there the copy goes through a pipe. */
static bool copy(long call, int thread, uintptr_t address, void *bytes, size_t size) {
    const struct iovec here = {bytes, size}, there = {(void *)address, size};
    const long count = PH_RAW_SYSCALL(call, thread, &here, 1, &there, 1);
    if (count != -ENOSYS)
        return count == (long)size;
    const bool reads = call == SYS_process_vm_readv;
    return ph_page_reader_copy(&(struct ph_page_reader){.mem_fd = -1},
                               (reads ? here : there).iov_base,
                               (uintptr_t)(reads ? there : here).iov_base, size) == size;
}

bool ph_tracee_read(int thread, uintptr_t address, void *bytes, size_t size) {
    if (thread == PH_SELF_TRACEE)
        return copy_own(bytes, (void *)address, address, size);
    return copy(SYS_process_vm_readv, thread, address, bytes, size);
}

bool ph_tracee_write(int thread, uintptr_t address, void *bytes, size_t size) {
    if (thread == PH_SELF_TRACEE)
        return copy_own((void *)address, bytes, address, size);
    return copy(SYS_process_vm_writev, thread, address, bytes, size);
}

#if __GLIBC_PREREQ(2, 35)
bool ph_is_in_libc(uintptr_t address) {
    struct dl_find_object libc;
    return _dl_find_object((void *)gnu_get_libc_version(), &libc) == 0 &&
           address >= (uintptr_t)libc.dlfo_map_start && address < (uintptr_t)libc.dlfo_map_end;
}
#else
bool ph_is_in_libc(uintptr_t address) {
    (void)address;
    return false;
}
#endif
