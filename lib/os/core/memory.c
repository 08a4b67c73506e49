#include "lib/os/core/memory.h"

#include "lib/os/core/clock.h"
#include "lib/os/core/compiler.h"
#include "lib/os/core/syscall.h"
#include "policies/arithmetic.h"

#include <linux/futex.h>
#include <linux/mman.h>
#include <stdatomic.h>
#include <string.h>

/* What Linux gives a process on x86-64 and aarch64, unless it asks for more. */
enum { MIN_ADDRESS_BITS = 39, MAX_ADDRESS_BITS = 48 };

size_t ph_page_size(void) {
    return (size_t)getpagesize();
}

/* Valgrind keeps a program's stack low, but maps memory wherever the kernel would. */
static PH_COLD uintptr_t probe_address_space_end(uintptr_t least) {
    static _Atomic uintptr_t found;
    for (uintptr_t end = (uintptr_t)1 << MAX_ADDRESS_BITS; !found; end /= 2) {
        void *page = (void *)(end / 4 * 3);
        if (end == least ||
            (ph_map_at(page, ph_page_size()) == PH_MAPPED && ph_unmap(page, ph_page_size())))
            found = end;
    }
    return found;
}

uintptr_t ph_address_space_end(void) {
    /* The kernel puts the main stack, and the auxiliary vector on it, near the very top. */
    extern void *__libc_stack_end;
    const uintptr_t end = (uintptr_t)2 << ph_log2((uintptr_t)__libc_stack_end);
    return end >> MIN_ADDRESS_BITS ? end : probe_address_space_end(end);
}

uint64_t ph_address_entropy(void) {
    /* The stack and this library are placed independently. The multiplier is 2^64 / phi. */
    const uint64_t golden = UINT64_C(0x9e3779b97f4a7c15);
    const uint64_t stack = (uintptr_t)__builtin_frame_address(0) * golden;
    return ((stack >> 32 ^ (uintptr_t)ph_address_entropy) * golden) >> 32;
}

static bool advise(void *address, size_t size, unsigned advice) {
    return PH_SYSCALL(SYS_madvise, address, size, advice) == 0;
}

/* Returns the address, or minus the error number. */
static long map(void *address, size_t size, unsigned flags) {
    const long result = PH_SYSCALL(SYS_mmap, address, size, PROT_READ | PROT_WRITE,
                                   MAP_PRIVATE | MAP_ANONYMOUS | flags, -1);
    if (result >= 0)
        ph_allow_huge_pages((void *)result, size, false);
    return result;
}

void *ph_map(size_t size) {
    const long result = map(NULL, size, 0);
    return result < 0 ? NULL : (void *)result;
}

void *ph_map_shared(size_t size) {
    const long result =
        PH_RAW_SYSCALL(SYS_mmap, 0, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1);
    return result < 0 ? NULL : (void *)result;
}

static enum ph_map_result map_at(void *address, size_t size, unsigned flags) {
    const long result = map(address, size, MAP_FIXED_NOREPLACE | flags);
    if (result == (long)address)
        return PH_MAPPED;
    if (result < 0)
        return result == -EEXIST ? PH_MAP_OCCUPIED : PH_MAP_FAILED;
    /* Linux before 4.17, and emulators, take the address as a hint. */
    ph_unmap((void *)result, size);
    return PH_MAP_OCCUPIED;
}

enum ph_map_result ph_map_at(void *address, size_t size) {
    return map_at(address, size, 0);
}

enum ph_map_result ph_map_unreserved_at(void *address, size_t size) {
    return map_at(address, size, MAP_NORESERVE);
}

bool ph_map_over(void *address, size_t size) {
    return map(address, size, MAP_FIXED) >= 0;
}

int ph_map_unreserved_over(void *address, size_t size) {
    const long result = map(address, size, MAP_FIXED | MAP_NORESERVE);
    return result < 0 ? (int)-result : 0;
}

bool ph_unmap(void *address, size_t size) {
    return PH_SYSCALL(SYS_munmap, address, size) == 0;
}

bool ph_remap(void *from, size_t size, void *to, size_t larger_size) {
    return PH_SYSCALL(SYS_mremap, from, size, larger_size, MREMAP_MAYMOVE | MREMAP_FIXED, to) >= 0;
}

void *ph_enlarge(void *address, size_t size, size_t larger_size) {
    const long result = PH_SYSCALL(SYS_mremap, address, size, larger_size, MREMAP_MAYMOVE);
    if (result != -EFAULT)
        return result < 0 ? NULL : (void *)result;
    /* EFAULT: it is now several mappings, as when a write tracker has registered a part. */
    void *copy = ph_map(larger_size);
    if (copy) {
        memcpy(copy, address, size);
        ph_unmap(address, size);
    }
    return copy;
}

bool ph_release_pages(void *address, size_t size) {
    return advise(address, size, MADV_DONTNEED);
}

bool ph_release_pages_lazily(void *address, size_t size) {
    return advise(address, size, MADV_FREE);
}

/*
 * Before Linux 5.18, reclaim could drop such a page just after a direct read from a disk had filled
 * it. That release also brought MADV_DONTNEED_LOCKED, and advice for no bytes only checks its name.
 */
bool ph_lazy_pages_are_reusable(void) {
    enum { DONTNEED_LOCKED = 24 };
    static atomic_bool was_accepted;
    if (!atomic_load_explicit(&was_accepted, memory_order_relaxed))
        atomic_store_explicit(&was_accepted, advise(NULL, 0, DONTNEED_LOCKED),
                              memory_order_relaxed);
    return atomic_load_explicit(&was_accepted, memory_order_relaxed);
}

/* Linux 5.4 and 5.14. Older headers lack the names, and older kernels refuse the advice. */
enum { COLD = 20, POPULATE_WRITE = 23 };

bool ph_populate(void *address, size_t size) {
    return advise(address, size, POPULATE_WRITE);
}

bool ph_forbid_writes(void *address, size_t size) {
    return PH_SYSCALL(SYS_mprotect, address, size, PROT_READ) == 0;
}

bool ph_allow_writes(void *address, size_t size) {
    return PH_SYSCALL(SYS_mprotect, address, size, PROT_READ | PROT_WRITE) == 0;
}

bool ph_allow_huge_pages(void *address, size_t size, bool allow) {
    return advise(address, size, allow ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
}

/* Advice that covers only a part of a huge page makes the kernel split it. */
bool ph_split_huge_page(void *address) {
    return advise(address, ph_page_size(), COLD);
}

/*
 * The program may protect its memory at any moment, so a load could fault. The kernel reads the
 * word instead, by a futex operation that wakes and moves no waiter.
 */
static bool is_nonzero(uintptr_t word) {
    return PH_SYSCALL(SYS_futex, word, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0, word, 0) == -EAGAIN;
}

bool ph_seems_written(const void *address) {
    /* The step meets each word of a 64-byte record once, and spreads the sample over the page. */
    enum { PAGE = 4096, WORDS = 16, STEP = PAGE / WORDS + sizeof(uint32_t) };
    const uintptr_t page = ph_round_down((uintptr_t)address, PAGE);
    for (size_t word = 0; word < WORDS; word++)
        if (is_nonzero(page + ((uintptr_t)address + word * STEP) % PAGE))
            return true;
    return false;
}

/* A longer reading tells nothing: the thread was preempted, or is being traced. */
#define MAX_USABLE_TIMING (15 * PH_MICROSECOND)

/*
 * mincore would say, but sandboxes kill a process for calling it. So populate the page twice: the
 * first time takes several times as long as the second if it has to fault the page in.
 */
bool ph_seemed_resident(void *page) {
    const uint64_t start = ph_now();
    if (!ph_populate(page, ph_page_size()))
        return false;
    const uint64_t between = ph_now();
    ph_populate(page, ph_page_size());
    const uint64_t second = ph_now() - between;
    return second < MAX_USABLE_TIMING && between - start < 2 * second;
}
